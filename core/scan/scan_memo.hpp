#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/stamps.hpp"
#include "scan/scan_target.hpp"

namespace khub {

/// A cache key made of everything that a scan depends on except files. `python` may be nullptr.
std::string scan_memo_key(Services& services, const ScanTarget& target,
                          const PythonEnvironment* python,
                          const std::optional<fs::path>& interpreter);

/// The current stamps of the files that a scan read, and of khub and its plugins.
Stamps stamps_of_scan(Services& services, std::vector<fs::path> consulted);

}  // namespace khub
