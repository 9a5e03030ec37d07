#pragma once

#include <optional>

#include "environment/link.hpp"
#include "format/spec.hpp"
#include "install/this_machine.hpp"

namespace khub {

/// The build that `khub test` loads, with its dependencies. A folder's is taken where it lies, and
/// an installed kernel's as it is. Any other is installed without a link.
Link find_test_subject(Services& services, const Spec& spec, const Destination& destination);

}  // namespace khub
