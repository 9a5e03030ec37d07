#include "common/log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "common/units.hpp"

namespace khub::registry {

void log_line(std::string_view text) {
    auto line = format_time(now()) + ' ' + printable(text);
    std::replace(line.begin(), line.end(), '\n', ' ');
    line += '\n';
    // A single write keeps threads' lines from interleaving. Errors are ignored, because a full or
    // closed log must not fail the request.
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
}

void Metrics::count_request(std::string_view route, int status, double seconds) {
    const auto bucket = std::lower_bound(bounds_.begin(), bounds_.end(), seconds) - bounds_.begin();
    const std::lock_guard lock(mutex_);
    ++requests_[{route, status}];
    ++durations_.at(static_cast<std::size_t>(bucket));
    total_seconds_ += seconds;
}

std::string Metrics::to_text() const {
    std::string text;
    const auto declare = [&](std::string_view name, std::string_view type, std::string_view help) {
        text += fmt::format("# HELP khub_{0} {2}\n# TYPE khub_{0} {1}\n", name, type, help);
    };
    const auto single = [&](std::string_view name, auto value, std::string_view help) {
        declare(name, name.ends_with("_total") ? "counter" : "gauge", help);
        text += fmt::format("khub_{} {}\n", name, value);
    };
    single("requests_in_flight", requests_in_flight.load(), "Requests being served.");
    single("received_bytes_total", received_bytes.load(), "Bytes of request bodies.");
    single("sent_bytes_total", sent_bytes.load(), "Bytes of response bodies that were delivered.");
    single("upstream_downloads_total", upstream_downloads.load(), "Files asked of upstream.");
    single("upstream_failures_total", upstream_failures.load(), "Failed calls to upstream.");

    const std::lock_guard lock(mutex_);
    declare("requests_total", "counter", "Requests that have ended.");
    for (const auto& [labels, count] : requests_) {
        text += fmt::format("khub_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", labels.first,
                            labels.second, count);
    }
    declare("request_seconds", "histogram", "Time from a request's headers to its end.");
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < durations_.size(); ++index) {
        count += durations_.at(index);
        text +=
            fmt::format("khub_request_seconds_bucket{{le=\"{}\"}} {}\n",
                        index < bounds_.size() ? fmt::to_string(bounds_.at(index)) : "+Inf", count);
    }
    return text + fmt::format("khub_request_seconds_sum {}\nkhub_request_seconds_count {}\n",
                              total_seconds_, count);
}

}  // namespace khub::registry
