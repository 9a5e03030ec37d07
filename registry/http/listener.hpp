#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"

struct sockaddr;

namespace khub::registry {

struct Listener {
    File socket;
    /// `HOST:PORT`, with the port that was really bound.
    std::string authority;
};

/// Listens on `HOST:PORT` or `[IPV6]:PORT`.
Listener listen_on(std::string_view address);

/// The IP address, as text.
std::string address_text(const sockaddr& address);

}  // namespace khub::registry
