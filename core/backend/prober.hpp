#pragma once

#include "backend/backend.hpp"
#include "backend/backends.hpp"

namespace khub {

/// Uses the probe cache, or runs `khub-probe`. Every failure becomes an `unusable` result. The
/// devices' hosts are not filled in.
Probe run_probe(const Backend& backend, const KindSource& kinds, const BackendOptions& options,
                ProbeMode mode);

/// The result for a backend whose plugin failed.
Probe failed_probe(std::string backend, const Error& error);

}  // namespace khub
