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

    /// A `file:` URL, or an HTTP one without a user name.
    static std::optional<WheelAddress> try_parse(std::string_view text);

    /// Where a link on this page leads. A server's page cannot lead to a file of this machine.
    [[nodiscard]] std::optional<WheelAddress> resolve(std::string_view reference) const;

    /// Nothing for a file.
    [[nodiscard]] const std::optional<Url>& url() const { return url_; }
    [[nodiscard]] const fs::path& path() const { return path_; }
    /// The last part of its path, decoded.
    [[nodiscard]] std::string file_name() const;

    /// A URL in which nothing can end a requirement, or start a marker, an option or a variable.
    [[nodiscard]] std::string to_string() const;
    /// For messages: a query may hold a signature.
    [[nodiscard]] std::string shown() const;

private:
    std::optional<Url> url_;
    fs::path path_;
};

}  // namespace khub
