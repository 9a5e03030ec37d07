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
    /// Given to khub itself.
    own,
    /// In one of Hugging Face's variables.
    variable,
    /// In the file that `hf auth login` writes.
    login,
    /// To be bought with a CI job's id token, for the resource that `TokenSetting::value` names.
    oidc,
};

struct TokenSetting {
    /// Empty if there is none.
    std::string value;
    /// The variable or file. With an empty `value`, it may say why a token is held back.
    std::string source;
    TokenKind kind = TokenKind::own;
};

/// A hub's answer at `/oauth/token`.
struct TokenGrant {
    std::string token;
    std::optional<std::string> refresh_token;
    std::optional<std::chrono::seconds> lifetime;

    /// Throws `Errc::unauthorized` if the hub refused, else `Errc::network`. No error shows a
    /// token.
    static TokenGrant read(const HttpResponse& response);
};

/// The token that goes to one hub. Any thread may use it.
class HubToken : public std::enable_shared_from_this<HubToken> {
public:
    explicit HubToken(std::string value) : setting_{std::move(value)} {}
    /// Renews a browser login that is about to expire, or makes the OIDC exchange, which throws
    /// if it fails. `reporter` must outlive this.
    HubToken(TokenSetting setting, std::string endpoint, HttpOptions options, Reporter& reporter);

    [[nodiscard]] TokenKind kind() const { return setting_.kind; }
    [[nodiscard]] bool is_set() const { return !setting_.value.empty(); }
    /// Sets the request's token. A read may go without one that the user did not give to khub.
    void authorize(HttpRequest& request, bool is_read);
    /// What to do when the hub refuses it; empty for one that was given to khub.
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
