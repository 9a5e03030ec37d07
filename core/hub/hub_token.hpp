#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "http/http.hpp"

namespace khub {

enum class TokenKind {
    /// Configured for khub itself.
    own,
    /// Taken from one of Hugging Face's environment variables.
    variable,
    /// Taken from the file that `hf auth login` writes.
    login,
    /// Obtained in exchange for a CI job's OIDC id token, for the resource named in
    /// `TokenSetting::value`.
    oidc,
};

struct TokenSetting {
    /// Empty if there is no token.
    std::string value;
    /// The variable or file that the token came from. If `value` is empty, this may instead explain
    /// why a token is not being sent.
    std::string source;
    TokenKind kind = TokenKind::own;
};

/// A hub's answer at `/oauth/token`.
struct TokenGrant {
    std::string token;
    std::optional<std::string> refresh_token;
    std::optional<std::chrono::seconds> lifetime;

    /// Throws `Errc::unauthorized` if the hub refused, and `Errc::network` for other failures.
    /// Errors never contain a token.
    static TokenGrant read(const HttpResponse& response);
};

/// The token that goes to one hub. Any thread may use it.
class HubToken : public std::enable_shared_from_this<HubToken> {
public:
    explicit HubToken(std::string value) : setting_{std::move(value)} {}
    /// Renews a browser login that is about to expire, or performs the OIDC exchange. Throws if the
    /// exchange fails. `reporter` must outlive this object.
    HubToken(TokenSetting setting, std::string endpoint, HttpOptions options, Reporter& reporter);

    [[nodiscard]] TokenKind kind() const { return setting_.kind; }
    [[nodiscard]] bool is_set() const { return !setting_.value.empty(); }
    /// Sets the request's token. If the hub refuses a token taken from Hugging Face's settings,
    /// reads continue without it.
    void authorize(HttpRequest& request, bool is_read);
    /// Advice for when the hub refuses the token. Empty for `TokenKind::own`.
    [[nodiscard]] std::string remedy() const;

private:
    using Clock = std::chrono::steady_clock;

    void exchange();
    void note_refusal();

    TokenSetting setting_;
    std::string endpoint_;
    HttpOptions options_;
    Reporter* reporter_ = nullptr;
    std::atomic<bool> is_refused_ = false;

    std::mutex mutex_;
    std::string current_ = setting_.value;
    Clock::time_point renewal_ = Clock::time_point::max();
};

}  // namespace khub
