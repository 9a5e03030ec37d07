#pragma once

#include "scan/compatibility_tags.hpp"
#include "scan/report.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// The current environment, if it is like the target's.
struct Neighbourhood {
    Neighbourhood(Services& services, const ScanTarget& target);

    /// nullptr otherwise, and then `why_none` says why, as a clause.
    const PythonEnvironment* python;
    std::string cpu;
    std::string why_none;
    /// That environment's, else what the target names.
    WheelPlatform platform;
};

struct JudgedWheel {
    PackageReport report;
    /// The text of its `METADATA`.
    std::string metadata;
    /// The files and folders beside the wheel that the verdict rests on.
    std::vector<fs::path> consulted;
    /// False if a failure to find something out went into it.
    bool is_lasting = true;
};

// Both judge a file as if it were installed in the current environment, which is not changed. If
// there is none, or it is not like the target's, links stay unchecked and the verdict says so.

/// The report has no `libraries` for a wheel without native code. Throws `Errc::invalid_input` for
/// a file that is no sound wheel.
JudgedWheel judge_wheel(Services& services, const ScanTarget& target, const fs::path& wheel);

PackageReport judge_library(Services& services, const ScanTarget& target, const fs::path& library);

}  // namespace khub
