#pragma once

#include "scan/compatibility_tags.hpp"
#include "scan/report.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// The current environment, if it matches the target.
struct Neighbourhood {
    Neighbourhood(Services& services, const ScanTarget& target);

    /// nullptr if there is no matching environment; `why_none` then says why, as a clause.
    const PythonEnvironment* python;
    std::string cpu;
    std::string why_none;
    /// The environment's platform, else the platform that the target names.
    WheelPlatform platform;
};

struct JudgedWheel {
    PackageReport report;
    /// The text of its `METADATA`.
    std::string metadata;
    /// The files and folders outside the wheel that the verdict depends on.
    std::vector<fs::path> consulted;
    /// False if some check could not be completed, so the verdict must not be cached.
    bool is_lasting = true;
};

// Both functions judge a file as if it were installed in the current environment, without changing
// that environment. If no environment matches the target, symbols are not resolved and the verdict
// says so.

/// The report has no `libraries` for a wheel without native code. Throws `Errc::invalid_input` for
/// a file that is not a valid wheel.
JudgedWheel judge_wheel(Services& services, const ScanTarget& target, const fs::path& wheel);

PackageReport judge_library(Services& services, const ScanTarget& target, const fs::path& library);

}  // namespace khub
