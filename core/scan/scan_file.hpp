#pragma once

#include "scan/report.hpp"
#include "scan/scan_target.hpp"

namespace khub {

// Both judge a file as if it were installed in the current environment, which is not changed. If
// there is none, or it is not like the target's, links stay unchecked and the verdict says so.

/// The report has no `libraries` for a wheel without native code. Throws `Errc::invalid_input` for
/// a file that is no sound wheel.
PackageReport judge_wheel(Services& services, const ScanTarget& target, const fs::path& wheel);

PackageReport judge_library(Services& services, const ScanTarget& target, const fs::path& library);

}  // namespace khub
