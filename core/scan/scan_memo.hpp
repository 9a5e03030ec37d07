#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/stamps.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// All that a scan depends on, but for files. `python` may be nullptr.
std::string scan_memo_key(Services& services, const ScanTarget& target,
                          const PythonEnvironment* python,
                          const std::optional<fs::path>& interpreter);

/// The files that a scan read, and khub and its plugins, as they are now.
Stamps stamps_of_scan(Services& services, std::vector<fs::path> consulted);

}  // namespace khub
