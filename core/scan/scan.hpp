#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scan/report.hpp"
#include "source/services.hpp"

namespace khub {

struct ScanResult {
    /// What the packages were judged for: `nvidia/h100 (sm_90)`.
    std::string machine;
    std::vector<PackageReport> packages;
};

/// Judges the current environment, or what `path` is: an environment, a wheel, a library, a root
/// file system or an image. `-` is a tar file on standard input.
ScanResult scan(Services& services, const std::optional<std::string>& path);

}  // namespace khub
