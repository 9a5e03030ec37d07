#include "http/transfer_loop.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

namespace khub {
namespace {

using namespace std::chrono_literals;

/// Fewer transfers run where file descriptors are scarce. Each needs a socket and a file, and may
/// leave a connection idle.
std::size_t affordable_transfers(std::size_t wanted) {
    constexpr rlim_t reserved = 24;
    constexpr rlim_t per_transfer = 4;
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) {
        return wanted;
    }
    const rlim_t spare = limit.rlim_cur - std::min(limit.rlim_cur, reserved);
    return std::max<std::size_t>(1, std::min<rlim_t>(wanted, spare / per_transfer));
}

void cancel(Transfer& transfer) {
    transfer.fail(std::make_exception_ptr(Error(Errc::failure, "the request was cancelled")));
}

}  // namespace

TransferLoop::TransferLoop(const HttpOptions& options, Reporter& reporter)
    : api_(CurlApi::get()),
      options_(options),
      reporter_(reporter),
      capacity_(affordable_transfers(options.max_in_flight)),
      multi_(api_.multi_init()) {
    if (!multi_) {
        throw os_error("start", "libcurl", ENOMEM);
    }
    // Waking the thread takes a pair of descriptors, and libcurl carries on without them.
    if (api_.multi_wakeup(multi_) != CURLM_OK) {
        api_.multi_cleanup(multi_);
        throw os_error("start", "libcurl", EMFILE);
    }
    api_.multi_setopt(multi_, CURLMOPT_MAXCONNECTS, static_cast<long>(2 * capacity_));
    thread_ = std::thread([this] { run(); });
}

TransferLoop::~TransferLoop() {
    shut_down();
    api_.multi_cleanup(multi_);
}

void TransferLoop::shut_down() {
    if (thread_.joinable()) {
        {
            const std::lock_guard lock(mutex_);
            closing_ = true;
        }
        api_.multi_wakeup(multi_);
        thread_.join();
    }
}

void TransferLoop::submit(HttpRequest request, Url url, HttpClient::Completion done) {
    auto transfer = std::make_unique<Transfer>(std::move(request), std::move(url), std::move(done),
                                               options_, reporter_, [this] {
                                                   if (!stop_requested_.exchange(true)) {
                                                       api_.multi_wakeup(multi_);
                                                   }
                                               });
    std::unique_lock lock(mutex_);
    if (closing_) {
        lock.unlock();
        cancel(*transfer);
        return;
    }
    submitted_.push_back(std::move(transfer));
    if (submitted_.size() == 1) {
        api_.multi_wakeup(multi_);
    }
}

void TransferLoop::run() {
    while (take_submitted()) {
        if (stop_requested_.exchange(false)) {
            drop_stopped(false);
        }
        start_ready();
        // Taken before libcurl reads, so that a slow disk or machine is not mistaken for a stall.
        const auto polled = Clock::now();
        int unfinished = 0;
        api_.multi_perform(multi_, &unfinished);
        if (!collect_ended(polled)) {
            wait();
        }
    }
    drop_stopped(true);
}

/// False when the loop is to end.
bool TransferLoop::take_submitted() {
    const std::lock_guard lock(mutex_);
    for (Owned& transfer : submitted_) {
        if (transfer->request().stop.stop_requested()) {
            stop_requested_ = true;
        }
        (transfer->request().on_body ? downloads_ : questions_).push_back(std::move(transfer));
    }
    submitted_.clear();
    return !closing_;
}

void TransferLoop::drop_stopped(bool all) {
    const auto drop = [all](const Owned& transfer, const std::function<void()>& first = {}) {
        if (!all && !transfer->request().stop.stop_requested()) {
            return false;
        }
        if (first) {
            first();
        }
        cancel(*transfer);
        return true;
    };
    std::erase_if(questions_, drop);
    std::erase_if(downloads_, drop);
    std::erase_if(paused_, [&](const auto& entry) { return drop(entry.second); });
    std::erase_if(running_, [&](const auto& entry) {
        return drop(entry.second, [&] { api_.multi_remove_handle(multi_, entry.first); });
    });
}

void TransferLoop::start_ready() {
    const auto now = Clock::now();
    std::erase_if(busy_origins_, [&](const auto& entry) { return entry.second <= now; });
    while (!paused_.empty() && paused_.begin()->first <= now) {
        questions_.push_back(std::move(paused_.extract(paused_.begin()).mapped()));
    }
    for (auto* queue : {&questions_, &downloads_}) {
        while (!queue->empty() && running_.size() < capacity_) {
            Owned transfer = std::move(queue->front());
            queue->pop_front();
            start(std::move(transfer));
        }
    }
}

void TransferLoop::start(Owned transfer) {
    const auto busy = busy_origins_.find(transfer->url().origin());
    if (busy != busy_origins_.end()) {
        paused_.emplace(busy->second, std::move(transfer));
    } else if (CURL* handle = transfer->begin()) {
        running_.emplace(handle, std::move(transfer));
        if (api_.multi_add_handle(multi_, handle) != CURLM_OK) {
            end(handle, CURLE_OUT_OF_MEMORY);
        }
    }
}

/// Whether any exchange ended.
bool TransferLoop::collect_ended(Clock::time_point polled) {
    const std::size_t before = running_.size();
    int more = 0;
    while (const CURLMsg* message = api_.multi_info_read(multi_, &more)) {
        end(message->easy_handle, message->data.result);
    }
    for (auto entry = running_.begin(); entry != running_.end();) {
        const auto& [handle, transfer] = *entry++;
        if (transfer->deadline() <= polled) {
            end(handle, CURLE_OPERATION_TIMEDOUT);
        }
    }
    return running_.size() < before;
}

void TransferLoop::end(CURL* handle, CURLcode code) {
    api_.multi_remove_handle(multi_, handle);
    Owned transfer = std::move(running_.extract(handle).mapped());
    const Transfer::Next next = transfer->end(code);
    if (next.finished) {
        return;
    }
    const auto resume = Clock::now() + next.pause;
    if (next.busy_origin) {
        const auto [busy, is_new] = busy_origins_.emplace(*next.busy_origin, resume);
        busy->second = std::max(busy->second, resume);
        if (is_new && next.pause >= 1s) {
            reporter_.note(
                fmt::format("{} is busy; waiting {} s, as it asks", busy->first, next.pause / 1s));
        }
    }
    paused_.emplace(resume, std::move(transfer));
}

void TransferLoop::wait() {
    const auto now = Clock::now();
    auto until = paused_.empty() ? now + 1h : std::min(now + 1h, paused_.begin()->first);
    for (const auto& [handle, transfer] : running_) {
        until = std::min(until, transfer->deadline());
    }
    const auto span = std::max(std::chrono::ceil<std::chrono::milliseconds>(until - now), 0ms);
    api_.multi_poll(multi_, nullptr, 0, static_cast<int>(span.count()), nullptr);
}

}  // namespace khub
