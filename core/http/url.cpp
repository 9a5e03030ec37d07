#include "http/url.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {
namespace {

constexpr int highest_port = 65535;
/// The characters that need no escaping in a path or query, besides the unreserved ones.
constexpr std::string_view delimiters = "%/?:@!$&'()*+,;=[]";

bool is_valid_host(const std::string& host) {
    if (host.starts_with('[') && host.ends_with(']')) {
        in6_addr address{};
        return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &address) == 1;
    }
    return !host.empty() && std::ranges::all_of(host, [](unsigned char letter) {
        return std::isalnum(letter) || letter == '-' || letter == '.' || letter == '_';
    });
}

bool has_control_character(std::string_view text) {
    return std::ranges::any_of(text,
                               [](unsigned char letter) { return letter < ' ' || letter == 0x7f; });
}

/// RFC 3986, 5.2.4. `path` starts with `/`.
std::string without_dot_segments(const std::string& path) {
    Strings kept;
    const Strings segments = split(path.substr(1), '/');
    for (const std::string& segment : segments) {
        if (segment == ".." && !kept.empty()) {
            kept.pop_back();
        }
        if (segment != "." && segment != "..") {
            kept.push_back(segment);
        } else if (&segment == &segments.back()) {
            kept.emplace_back();
        }
    }
    return "/" + join(kept, "/");
}

}  // namespace

std::optional<Url> Url::try_parse(std::string_view text) {
    const std::size_t scheme_end = text.find("://");
    const std::string scheme = to_lower(text.substr(0, scheme_end));
    if (scheme_end == std::string_view::npos || (scheme != "http" && scheme != "https") ||
        has_control_character(text)) {
        return std::nullopt;
    }
    Url url;
    url.https_ = scheme == "https";
    text = text.substr(0, text.find('#')).substr(scheme_end + 3);

    std::string_view authority = text.substr(0, text.find_first_of("/?"));
    text.remove_prefix(authority.size());
    if (const std::size_t colon = authority.rfind(':');
        colon != std::string_view::npos && !authority.ends_with(']')) {
        const auto port = parse_integer(authority.substr(colon + 1));
        if (!port || *port < 1 || *port > highest_port) {
            return std::nullopt;
        }
        url.port_ = *port == (url.https_ ? 443 : 80) ? 0 : static_cast<int>(*port);
        authority = authority.substr(0, colon);
    }
    url.host_ = to_lower(authority);
    if (!is_valid_host(url.host_)) {
        return std::nullopt;
    }

    const std::string_view path = text.substr(0, text.find('?'));
    url.path_ = path.empty() ? "/" : percent_encode(path, delimiters);
    url.query_ = percent_encode(text.substr(path.size()), delimiters);
    return url;
}

Url Url::parse(std::string_view text) {
    if (auto url = try_parse(text)) {
        return std::move(*url);
    }
    if (contains(text, "@")) {
        // Do not quote the URL, because it may hold a password.
        throw Error(Errc::invalid_input, "a URL may not have a user name or password in it");
    }
    throw Error(Errc::invalid_input, fmt::format("`{}` is not an http or https URL", text))
        .with_hint("write it as in `https://kernels.example.com`");
}

std::optional<Url> Url::resolve(std::string_view reference) const {
    const std::size_t end_of_scheme = reference.find_first_of(":/?#");
    if (end_of_scheme != std::string_view::npos && reference[end_of_scheme] == ':') {
        return try_parse(reference);
    }
    if (reference.starts_with("//")) {
        return try_parse(fmt::format("{}:{}", https_ ? "https" : "http", reference));
    }
    const std::string base = reference.starts_with('/')   ? ""
                             : reference.starts_with('?') ? path_
                                                          : path_.substr(0, path_.rfind('/') + 1);
    auto url = try_parse(fmt::format("{}{}{}", origin(), base, reference));
    if (url) {
        url->path_ = without_dot_segments(url->path_);
    }
    return url;
}

std::string Url::origin() const {
    return fmt::format("{}://{}{}", https_ ? "https" : "http", host_,
                       port_ ? fmt::format(":{}", port_) : "");
}

std::string Url::as_base() const {
    return origin() + path_.substr(0, path_.find_last_not_of('/') + 1);
}

bool Url::is_loopback() const {
    in_addr address{};
    return host_ == "localhost" || host_ == "[::1]" ||
           (inet_pton(AF_INET, host_.c_str(), &address) == 1 && host_.starts_with("127."));
}

}  // namespace khub
