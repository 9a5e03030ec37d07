#include "hub/hub_token.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "http/url.hpp"
#include "hub/browser_login.hpp"
#include "hub/hub.hpp"

namespace khub {
namespace {

constexpr std::int64_t longest_token_seconds = std::int64_t{10} * 365 * 24 * 3600;

/// Reads a secret from a JSON response. Parse errors are dropped, because they could quote the
/// secret.
std::optional<std::string> secret_in(const HttpResponse& response, std::string_view key) {
    try {
        auto secret = parse_json(response.body, "the answer").optional_string(key);
        const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
        return secret && !secret->empty() && std::ranges::all_of(*secret, is_plain) ? secret
                                                                                    : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

std::string id_token_from_github(HttpClient& client, const std::string& audience) {
    if (get_variable("GITHUB_ACTIONS") != "true") {
        throw Error(Errc::unauthorized, "there is no id token to exchange")
            .with_hint("set `HF_OIDC_ID_TOKEN` to the CI job's, or unset `HF_OIDC_RESOURCE`");
    }
    const auto address = get_nonempty_variable("ACTIONS_ID_TOKEN_REQUEST_URL");
    const auto bearer = get_nonempty_variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN");
    if (!address || !bearer) {
        throw Error(Errc::unauthorized, "GitHub Actions offers this job no id token")
            .with_hint("give the job `permissions: id-token: write`");
    }
    const Url url = Url::parse(*address);
    if (!url.is_https() && !url.is_loopback()) {
        throw Error(Errc::unauthorized,
                    fmt::format("the job's token would travel to {} unencrypted", url.origin()));
    }
    const HttpResponse response =
        client
            .send({.url = fmt::format("{}{}audience={}", url.to_string(),
                                      contains(url.to_string(), "?") ? "&" : "?",
                                      percent_encode(audience)),
                   .token = *bearer,
                   .token_origin = url.origin()})
            .get();
    auto token = response.ok() ? secret_in(response, "value") : std::nullopt;
    if (!token) {
        throw Error(Errc::unauthorized,
                    fmt::format("GitHub Actions gave no id token (HTTP {})", response.status));
    }
    return std::move(*token);
}

}  // namespace

TokenGrant TokenGrant::read(const HttpResponse& response) {
    if (!response.ok()) {
        const std::string words = hub_error_text(response);
        throw Error(is_passing_status(response.status) ? Errc::network : Errc::unauthorized,
                    fmt::format("the hub answered {}{}{}", response.status,
                                words.empty() ? "" : ": ", words));
    }
    auto token = secret_in(response, "access_token");
    if (!token) {
        throw Error(Errc::network, "the hub's answer holds no token");
    }
    TokenGrant grant{std::move(*token), secret_in(response, "refresh_token")};
    const Value answer = parse_json(response.body, "the answer");
    if (const Value* seconds = answer.find("expires_in"); seconds && seconds->is_integer()) {
        grant.lifetime = std::chrono::seconds(
            std::clamp<std::int64_t>(seconds->as_integer(), 0, longest_token_seconds));
    }
    return grant;
}

HubToken::HubToken(TokenSetting setting, std::string endpoint, HttpOptions options,
                   Reporter& reporter)
    : setting_(std::move(setting)),
      endpoint_(std::move(endpoint)),
      options_(std::move(options)),
      reporter_(&reporter) {
    if (options_.offline) {
        return;
    }
    if (setting_.kind == TokenKind::oidc) {
        exchange();
    } else if (setting_.kind == TokenKind::login) {
        current_ = renew_browser_login(setting_.source, current_, endpoint_, options_, reporter);
    }
}

void HubToken::exchange() {
    using namespace std::chrono_literals;
    // Use a separate client: a renewal may run on the main client's network thread, where waiting
    // for that client would deadlock.
    HttpClient client(options_, *reporter_);
    const auto given = get_nonempty_variable("HF_OIDC_ID_TOKEN");
    try {
        const Value body =
            Value::object({{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                           {"subject_token_type", "urn:ietf:params:oauth:token-type:id_token"},
                           {"subject_token", given ? std::string(trim(*given))
                                                   : id_token_from_github(client, endpoint_)},
                           {"resource", setting_.value}});
        const TokenGrant grant =
            TokenGrant::read(client
                                 .send({.method = "POST",
                                        .url = endpoint_ + "/oauth/token",
                                        .headers = {{"Content-Type", "application/json"}},
                                        .body = to_json(body)})
                                 .get());
        current_ = grant.token;
        // khub cannot refresh an id token from `HF_OIDC_ID_TOKEN`, so in that case it does not
        // renew early.
        const std::chrono::seconds lifetime = grant.lifetime.value_or(1h);
        renewal_ = Clock::now() + lifetime - (given ? 0s : std::min(lifetime / 2, 300s));
    } catch (const Error& error) {
        const Error named = error.with_context(
            fmt::format("cannot get a token for `{}` from {}", setting_.value, endpoint_));
        throw named.hint().empty() && named.code() == Errc::unauthorized ? named.with_hint(remedy())
                                                                         : named;
    }
}

void HubToken::authorize(HttpRequest& request, bool is_read) {
    if (is_read && (kind() == TokenKind::variable || kind() == TokenKind::login)) {
        if (is_refused_) {
            return;
        }
        request.on_token_dropped = [self = shared_from_this()] { self->note_refusal(); };
    }
    const std::scoped_lock lock(mutex_);
    if (Clock::now() >= renewal_) {
        try {
            exchange();
        } catch (const Error& error) {
            reporter_->warning(error.message());
            renewal_ = Clock::now() + std::chrono::minutes(1);
        }
    }
    request.token = current_;
}

void HubToken::note_refusal() {
    if (!is_refused_.exchange(true)) {
        reporter_->warning(
            fmt::format("{} refuses the token from {}, so khub reads without it\n  {}", endpoint_,
                        setting_.source, remedy()));
    }
}

std::string HubToken::remedy() const {
    switch (kind()) {
        case TokenKind::variable:
            return fmt::format("set `{}` to a valid token, or unset it", setting_.source);
        case TokenKind::login:
            return "log in again with `hf auth login`";
        case TokenKind::oidc:
            return "`HF_OIDC_RESOURCE` must be `kernels/OWNER/NAME`, and that repository's "
                   "settings must list this CI job as a trusted publisher";
        case TokenKind::own:
            break;
    }
    return {};
}

}  // namespace khub
