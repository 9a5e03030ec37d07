#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace khub {

/// An `http` or `https` URL. libcurl only ever gets `to_string()`, so khub and libcurl cannot
/// disagree about the host. Parsing avoids libcurl, so that a run that needs no network never loads
/// it.
class Url {
public:
    /// Throws `Errc::invalid_input`, also for a URL with a user name or password in it.
    static Url parse(std::string_view text);
    static std::optional<Url> try_parse(std::string_view text);

    /// Resolves a possibly relative URL, such as a `Location` or `Link` header, against this URL.
    [[nodiscard]] std::optional<Url> resolve(std::string_view reference) const;

    /// Scheme, host and port, in lower case and without a default port: `https://example.com`.
    [[nodiscard]] std::string origin() const;
    /// An IPv6 address keeps its brackets.
    [[nodiscard]] const std::string& host() const { return host_; }
    /// Starts with `/`, and is still percent-encoded.
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] bool is_https() const { return https_; }
    [[nodiscard]] bool is_loopback() const;

    [[nodiscard]] std::string to_string() const { return origin() + path_ + query_; }
    /// Use this in messages, because a query may hold a secret signature.
    [[nodiscard]] std::string without_query() const { return origin() + path_; }
    /// The URL without a query or a final slash, ready for a path to be appended.
    [[nodiscard]] std::string as_base() const;

private:
    bool https_ = true;
    std::string host_;
    int port_ = 0;
    std::string path_;
    std::string query_;
};

}  // namespace khub
