#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "http/message.hpp"

namespace khub::registry {

/// Handles one request from its headers to its end. Implementations turn their own failures into
/// responses.
class Exchange {
public:
    virtual ~Exchange() = default;

    /// Whether the request is already refused, based on its headers alone.
    [[nodiscard]] virtual bool is_refused() const = 0;
    /// Takes a piece of the body. False asks to drop the connection.
    virtual bool receive(std::string_view bytes) = 0;
    virtual Response respond() = 0;
    /// `delivered` is false if the connection broke first.
    virtual void ended(bool delivered) = 0;
};

/// How much of a refused body is read and discarded so that the client can receive the error.
/// Closing earlier resets the connection, and the client may lose the response.
inline constexpr std::uint64_t max_discarded_bytes = std::uint64_t{16} << 20;

struct ServerOptions {
    /// `HOST:PORT`; port 0 picks one.
    std::string listen = "127.0.0.1:8080";
    /// PEM files; both or neither.
    fs::path tls_certificate;
    fs::path tls_key;
    unsigned max_connections = 4096;
    std::chrono::seconds idle_time{60};
};

/// An HTTP server with a thread per connection.
class Server {
public:
    /// Asks `Connections` for a seat, given the id of the request's token or "". Returns false if
    /// there is no seat.
    using Admit = std::function<bool(const std::string& token)>;
    using Open = std::function<std::unique_ptr<Exchange>(Request request, const Admit& admit)>;

    Server(const ServerOptions& options, Open open);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    /// Cuts the connections that are left.
    ~Server();

    [[nodiscard]] const std::string& url() const;
    /// Refuses new connections, and closes existing connections after their next response.
    void stop_accepting();
    [[nodiscard]] std::size_t requests_in_flight() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace khub::registry
