#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "http/url.hpp"

namespace khub {

/// A user name and a password, for HTTP's Basic scheme.
struct IndexLogin {
    /// Cuts `USER:PASSWORD@` out of a URL.
    static std::optional<IndexLogin> cut_from(std::string& url);

    /// The value of an `Authorization` header.
    [[nodiscard]] std::string header() const;

    std::string user;
    std::string password;
};

/// The entry for a host in the text of a netrc file; else its `default`, if `or_default`.
std::optional<IndexLogin> find_in_netrc(std::string_view text, std::string_view host,
                                        bool or_default);

/// The file in which `uv auth login` keeps logins. It need not exist.
fs::path uv_credentials_file();

/// Looks in the user's netrc file, then in uv's credentials file.
std::optional<IndexLogin> find_stored_login(const Url& url, bool or_default);

}  // namespace khub
