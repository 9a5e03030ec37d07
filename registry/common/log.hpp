#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace khub::registry {

/// Writes the time and `text` to stderr as one line, whatever characters `text` has.
void log_line(std::string_view text);

/// This process's counts, for Prometheus. No label holds a name that a client chose.
class Metrics {
public:
    /// `route` must outlive this object.
    void count_request(std::string_view route, int status, double seconds);
    [[nodiscard]] std::string to_text() const;

    std::atomic<std::int64_t> requests_in_flight{0};
    std::atomic<std::uint64_t> received_bytes{0};
    std::atomic<std::uint64_t> sent_bytes{0};
    std::atomic<std::uint64_t> upstream_downloads{0};
    std::atomic<std::uint64_t> upstream_failures{0};

private:
    static constexpr std::array<double, 7> bounds_{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 30};

    mutable std::mutex mutex_;
    std::map<std::pair<std::string_view, int>, std::uint64_t> requests_;
    /// The last bucket counts the requests that exceed every bound.
    std::array<std::uint64_t, bounds_.size() + 1> durations_{};
    double total_seconds_ = 0;
};

}  // namespace khub::registry
