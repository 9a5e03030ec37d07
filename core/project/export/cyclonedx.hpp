#pragma once

#include "base/value.hpp"
#include "project/project.hpp"

namespace khub {

/// The lock as a CycloneDX 1.6 bill of materials, with a component for each kernel. With `--target`
/// it has only the builds that those machines take. It depends on the project's files alone.
Value bill_of_materials(Services& services, const Project& project, const Lock& whole);

}  // namespace khub
