#include "http/transfer.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "http/retry.hpp"

namespace khub {
namespace {

/// For a server that is absent or silent, where each try is slow or a further one seldom helps.
constexpr int few_retries = 2;
/// A try that delivered this much does not count as a failure in a row.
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
    // libcurl reports a socket that it cannot open as a server that it cannot reach.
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
    if (is_certificate_fault(code)) {
        return error.with_hint("for a private authority, set `SSL_CERT_FILE` to its certificate");
    }
    return error.with_hint(code == CURLE_OPERATION_TIMEDOUT
                               ? "try again, or allow more seconds with `KHUB_HTTP_TIMEOUT`"
                               : fmt::format("check the {}'s address, your network and any proxy",
                                             options_.server_noun));
}

Transfer::Next Transfer::after_answer(HttpResponse response) {
    reporter_.detail(
        fmt::format("{} {}: {}", request_.method, url_.without_query(), response.status));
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
    // A proxy that wants a login answers 200 too, and few answers to a write are ever read.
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
    // From the first URL, since a signed one further on may have expired.
    url_ = first_url_;
    redirects_.clear();
    return {false, least_pause + backoff_after(failures_, options_.first_backoff)};
}

}  // namespace khub
