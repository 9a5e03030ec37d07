#pragma once

#include <chrono>
#include <optional>

#include "http/http.hpp"

namespace khub {

/// Whether the same request may well succeed later.
bool is_passing_status(int status);

/// How long an answer asks the client to wait: by `Retry-After` (seconds or a date), or by a
/// `RateLimit` with nothing remaining. The longer counts.
std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response,
                                                   std::chrono::system_clock::time_point now);

/// The pause after `failures` failures in a row. It varies, so that a cluster's ranks spread out.
std::chrono::milliseconds backoff_after(int failures, std::chrono::milliseconds first);

}  // namespace khub
