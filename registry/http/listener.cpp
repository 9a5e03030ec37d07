#include "http/listener.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/error.hpp"

namespace khub::registry {
namespace {

int bound_port(const File& socket) {
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    if (getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
        throw os_error("read the port of", "the socket", errno);
    }
    return ntohs(bound.ss_family == AF_INET6 ? reinterpret_cast<sockaddr_in6*>(&bound)->sin6_port
                                             : reinterpret_cast<sockaddr_in*>(&bound)->sin_port);
}

}  // namespace

Listener listen_on(std::string_view address) {
    const auto colon = address.rfind(':');
    const auto host = address.substr(0, colon);
    const auto port = parse_integer(address.substr(colon + 1));
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (colon == std::string_view::npos || host.empty() || !port || *port < 0 || *port > 65535 ||
        (!bracketed && contains(host, ":"))) {
        throw Error(Errc::usage, fmt::format("`{}` is not an address to listen on", address))
            .with_hint("write it like `127.0.0.1:8080`, `0.0.0.0:8080` or `[::1]:8080`");
    }

    const std::string name(bracketed ? host.substr(1, host.size() - 2) : host);
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int status = getaddrinfo(name.c_str(), std::to_string(*port).c_str(), &hints, &found);
        status != 0) {
        throw Error(Errc::usage, fmt::format("cannot find `{}`: {}", name, gai_strerror(status)));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

    File socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    if (socket.descriptor() < 0 ||
        setsockopt(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(socket.descriptor(), found->ai_addr, found->ai_addrlen) != 0 ||
        listen(socket.descriptor(), SOMAXCONN) != 0) {
        throw os_error("listen on", address, errno)
            .with_hint("choose another with `--listen HOST:PORT`; port 0 picks a free one");
    }
    auto authority = fmt::format("{}:{}", host, bound_port(socket));
    return {std::move(socket), std::move(authority)};
}

std::string address_text(const sockaddr& address) {
    const void* bytes = &reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    if (address.sa_family == AF_INET6) {
        bytes = &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(address.sa_family, bytes, text.data(), text.size()) != nullptr ? text.data()
                                                                                    : "-";
}

}  // namespace khub::registry
