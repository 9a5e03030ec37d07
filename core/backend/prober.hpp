#pragma once

#include "backend/backend.hpp"
#include "backend/backends.hpp"

namespace khub {

/// Asks the node's cache, or `khub-probe`. Every failure is an `unusable` result. The devices'
/// hosts are left bare.
Probe run_probe(const Backend& backend, const KindSource& kinds, const BackendOptions& options,
                ProbeMode mode);

/// The result for a backend whose plugin failed.
Probe failed_probe(std::string backend, const Error& error);

}  // namespace khub
