#include "http/transfer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

namespace khub {
namespace {

/// The retry limit for an unreachable or silent server, where tries are slow and rarely help.
constexpr int few_retries = 2;
/// A try that delivered this many bytes resets the count of consecutive failures.
constexpr std::uint64_t least_progress_bytes = 4096;

bool is_certificate_fault(CURLcode code) {
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
}

bool is_absence(CURLcode code) {
    return code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
           code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT;
}

}  // namespace

Transfer::Transfer(HttpRequest request, Url url, HttpClient::Completion done,
                   const HttpOptions& options, Reporter& reporter, std::function<void()> on_stop)
    : request_(std::move(request)),
      done_(std::move(done)),
      options_(options),
      reporter_(reporter),
      first_url_(url),
      url_(std::move(url)),
      on_stop_(request_.stop, std::move(on_stop)) {}

CURL* Transfer::begin() {
    try {
        return exchange_.emplace(request_, url_, options_, delivery_).handle().get();
    } catch (...) {
        fail(std::current_exception());
        return nullptr;
    }
}

Transfer::Next Transfer::end(CURLcode code) {
    try {
        if (exchange_->failure()) {
            std::rethrow_exception(exchange_->failure());
        }
        const bool is_whole = code == CURLE_OK || exchange_->is_satisfied();
        Next next = is_whole ? after_answer(std::move(exchange_->response())) : after_fault(code);
        exchange_.reset();
        return next;
    } catch (...) {
        fail(std::current_exception());
        return {};
    }
}

void Transfer::fail(std::exception_ptr failure) {
    finish({}, std::move(failure));
}

void Transfer::finish(HttpResponse response, std::exception_ptr failure) {
    exchange_.reset();
    if (const auto done = std::exchange(done_, nullptr)) {
        done(std::move(response), std::move(failure));
    }
}

Transfer::Next Transfer::after_fault(CURLcode code) {
    const std::string reason =
        code == CURLE_OPERATION_TIMEDOUT
            ? fmt::format("it was silent for {:g} s", exchange_->timeout().count() / 1000.0)
            : exchange_->handle().describe(code);
    reporter_.detail(fmt::format("{} {}: {}", request_.method, url_.without_query(), reason));
    if (is_certificate_fault(code) ||
        !may_retry(std::min(options_.retries, is_absence(code) ? few_retries : options_.retries))) {
        throw error_of_fault(code, reason);
    }
    return start_over({});
}

Error Transfer::error_of_fault(CURLcode code, const std::string& reason) const {
    // libcurl reports running out of file descriptors as an unreachable server, so test for that.
    if (is_absence(code) && File(open("/", O_RDONLY | O_CLOEXEC)).descriptor() < 0 &&
        (errno == EMFILE || errno == ENFILE)) {
        return os_error("connect to", url_.origin(), errno);
    }
    Error error =
        is_absence(code) || is_certificate_fault(code)
            ? Error(Errc::network, fmt::format("cannot reach {}: {}", url_.origin(), reason))
                  .as_unreachable()
            : Error(Errc::network,
                    fmt::format("lost the connection to {}: {}", url_.origin(), reason));
    if (failures_ > 1) {
        error = error.with_note(
            fmt::format("tried {} {} {} times", request_.method, url_.path(), failures_));
    }
    // Prefer `token_origin`, because even the first URL may be on another host that the server
    // named, as a hub does for uploads.
    const std::string server =
        request_.token_origin.empty() ? first_url_.origin() : request_.token_origin;
    const bool is_elsewhere = url_.origin() != server;
    if (is_elsewhere) {
        error = error.with_note(fmt::format("{} redirected there", server));
    }
    if (is_certificate_fault(code)) {
        return error.with_hint("for a private authority, set `SSL_CERT_FILE` to its certificate");
    }
    if (is_elsewhere) {
        return error.with_hint(fmt::format(
            "{} must be reachable too; allow it in your firewall or proxy{}", url_.host(),
            code == CURLE_OPERATION_TIMEDOUT ? ", or allow more seconds with `KHUB_HTTP_TIMEOUT`"
                                             : ""));
    }
    return error.with_hint(code == CURLE_OPERATION_TIMEDOUT
                               ? "try again, or allow more seconds with `KHUB_HTTP_TIMEOUT`"
                               : fmt::format("check the {}'s address, your network and any proxy",
                                             options_.server_noun));
}

Transfer::Next Transfer::after_answer(HttpResponse response) {
    reporter_.detail(
        fmt::format("{} {}: {}", request_.method, url_.without_query(), response.status));
    if (options_.on_answer) {
        options_.on_answer(response, reporter_);
    }
    if (retries_without_token(response)) {
        return {.finished = false};
    }
    if (auto target = redirect_of(response)) {
        response.body.clear();
        redirects_.push_back(std::move(response));
        url_ = std::move(*target);
        return {.finished = false};
    }
    if (is_passing_status(response.status) && may_retry(options_.retries)) {
        const auto asked = requested_wait(response, std::chrono::system_clock::now());
        if (!asked) {
            return start_over({});
        }
        if (waited_ += *asked; waited_ <= options_.max_wait) {
            std::string origin = url_.origin();
            Next next = start_over(*asked);
            next.busy_origin = std::move(origin);
            return next;
        }
    }
    // A proxy's login page also has status 200. Callers rarely read the response to a write, so
    // they would mistake the page for success.
    if (response.ok() && request_.method != "GET" && trim(response.body).starts_with('<') &&
        contains(to_lower(response.body), "<html")) {
        throw Error(Errc::network, fmt::format("{} answered with a web page", url_.without_query()))
            .with_hint(
                fmt::format("check the {}'s address; a proxy or the network may want a login",
                            options_.server_noun));
    }
    response.redirects = std::move(redirects_);
    finish(std::move(response), nullptr);
    return {};
}

/// Returns whether to retry without the token. If that retry also gets a 401, `response` is
/// replaced by the first 401.
bool Transfer::retries_without_token(HttpResponse& response) {
    constexpr int unauthorized = 401;
    if (!request_.on_token_dropped || url_.origin() != request_.token_origin ||
        is_passing_status(response.status)) {
        return false;
    }
    if (!token_refusal_) {
        if (response.status == unauthorized && !request_.token.empty()) {
            request_.token.clear();
            token_refusal_ = response;
        }
        return token_refusal_.has_value();
    }
    if (response.status == unauthorized) {
        response = *token_refusal_;
    } else {
        request_.on_token_dropped();
    }
    return false;
}

std::optional<Url> Transfer::redirect_of(const HttpResponse& response) const {
    const bool is_read = request_.method == "GET" || request_.method == "HEAD";
    const bool keeps_method = response.status == 307 || response.status == 308;
    const bool is_redirect = keeps_method || (response.status >= 301 && response.status <= 303);
    const auto location = response.header("location");
    if (!request_.follow_redirects || !location || !(is_read ? is_redirect : keeps_method)) {
        return std::nullopt;
    }
    const auto refusal = [this](std::string_view how) {
        return Error(Errc::network,
                     fmt::format("{} redirects {}", first_url_.without_query(), how));
    };
    auto target = url_.resolve(*location);
    if (!target) {
        throw refusal("to something that is not an http or https URL");
    }
    if (url_.is_https() && !target->is_https()) {
        throw refusal(fmt::format("from HTTPS to plain {}", target->origin()));
    }
    if (redirects_.size() >= max_redirects) {
        throw refusal(fmt::format("more than {} times", max_redirects));
    }
    return is_read || target->origin() == url_.origin() ? target : std::nullopt;
}

bool Transfer::may_retry(int most_retries) {
    if (delivery_.bytes - delivered_at_failure_ >= least_progress_bytes) {
        failures_ = 0;
    }
    delivered_at_failure_ = delivery_.bytes;
    const bool can_resume = delivery_.bytes == 0 || request_.method == "GET";
    return ++failures_ <= most_retries && request_.retry && can_resume;
}

Transfer::Next Transfer::start_over(Clock::duration least_pause) {
    // Restart from the first URL, because a signed redirect URL may have expired.
    url_ = first_url_;
    redirects_.clear();
    return {false, least_pause + backoff_after(failures_, options_.first_backoff)};
}

namespace {

using namespace std::chrono_literals;

/// Limits the transfers to what the file descriptor limit allows. Each transfer needs a socket and
/// a file, and may leave an idle connection behind.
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
    // Waking the thread needs a pair of descriptors, and libcurl reports no error if it could not
    // open them. A trial wakeup finds out.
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
        // Read the clock before libcurl runs, so that time spent on a slow disk or machine is not
        // mistaken for a stalled server.
        const auto polled = Clock::now();
        int unfinished = 0;
        api_.multi_perform(multi_, &unfinished);
        if (!collect_ended(polled)) {
            wait();
        }
    }
    drop_stopped(true);
}

/// Queues newly submitted transfers. Returns false when the loop should end.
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

/// Ends the finished and timed-out exchanges. Returns whether there were any.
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
