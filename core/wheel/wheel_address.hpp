#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "http/url.hpp"

namespace khub {

/// Where a page or a wheel is: on a server, or on this machine.
class WheelAddress {
public:
    WheelAddress() = default;
    explicit WheelAddress(Url url) : url_(std::move(url)) {}
    /// `path` is absolute.
    explicit WheelAddress(const fs::path& path) : path_(path.lexically_normal()) {}

    /// Accepts a `file:` URL, or an HTTP URL without a user name.
    static std::optional<WheelAddress> try_parse(std::string_view text);

    /// Resolves a URL found on this page. A page on a server cannot refer to a local file.
    [[nodiscard]] std::optional<WheelAddress> resolve(std::string_view reference) const;

    /// Nothing for a file.
    [[nodiscard]] const std::optional<Url>& url() const { return url_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    /// The last part of its path, decoded.
    [[nodiscard]] std::string file_name() const;

    /// The URL, escaped so that no part of it can end a requirement or start a marker, an option or
    /// a variable.
    [[nodiscard]] std::string to_string() const;
    /// The address for messages. It omits the query, which may hold a signature.
    [[nodiscard]] std::string shown() const;

private:
    std::optional<Url> url_;
    fs::path path_;
};

}  // namespace khub
