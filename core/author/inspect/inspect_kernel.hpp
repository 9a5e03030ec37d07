#pragma once

#include <optional>
#include <string>

#include "author/inspect/inspection.hpp"
#include "source/services.hpp"

namespace khub {

struct InspectedKernel {
    /// Absent for something on this machine.
    std::optional<std::string> kernel;
    std::optional<std::string> commit;
    /// Absent for a lone library, or a folder that is no build.
    std::optional<std::string> variant;
    Inspection inspection;
};

/// Inspects a file or a folder if `subject` is one, and else takes it for a spec. Without `variant`
/// that means the newest release's best build for this machine. It is fetched and verified, but not
/// stored.
InspectedKernel inspect_kernel(Services& services, const std::string& subject,
                               const std::optional<std::string>& variant);

}  // namespace khub
