#include "http/server.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "common/log.hpp"
#include "http/connections.hpp"

namespace khub::registry {
namespace {

struct Listener {
    File socket;
    /// `HOST:PORT`, with the port that was really bound.
    std::string authority;
};

int bound_port(const File& socket) {
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    if (getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
        throw os_error("read the port of", "the socket", errno);
    }
    return ntohs(bound.ss_family == AF_INET6 ? reinterpret_cast<sockaddr_in6*>(&bound)->sin6_port
                                             : reinterpret_cast<sockaddr_in*>(&bound)->sin_port);
}

/// Listens on `HOST:PORT` or `[IPV6]:PORT`.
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

/// The IP address, as text.
std::string address_text(const sockaddr& address) {
    const void* bytes = &reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    if (address.sa_family == AF_INET6) {
        bytes = &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
    }
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(address.sa_family, bytes, text.data(), text.size()) != nullptr ? text.data()
                                                                                    : "-";
}

// libmicrohttpd's buffer for each connection. It limits the size of a request's headers and of each
// piece of its body.
constexpr std::size_t connection_memory = std::size_t{64} << 10;
constexpr std::size_t stream_block = std::size_t{64} << 10;
constexpr std::size_t thread_stack = std::size_t{1} << 20;
// Extra sockets beyond the seats: a full lobby, plus as many again that are cut but not yet closed.
constexpr unsigned spare_sockets = 2 * Connections::lobby_size;

using Phase = Connections::Phase;

Connections::Connection& peer_of(MHD_Connection* connection) {
    return *static_cast<Connections::Connection*>(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

struct Transaction {
    std::string target;
    std::unique_ptr<Exchange> exchange;
    /// Keeps the response's body alive until the request ends, because libmicrohttpd does not copy
    /// it.
    std::shared_ptr<const std::string> text;
    bool has_seat = false;
};

ssize_t pull(void* source, std::uint64_t /*position*/, char* buffer, std::size_t capacity) {
    try {
        if (source != nullptr) {
            if (const auto count = static_cast<ByteSource*>(source)->read(buffer, capacity)) {
                return static_cast<ssize_t>(count);
            }
        }
    } catch (const std::exception& error) {
        log_line(fmt::format("error: {}", error.what()));
    }
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

MHD_Response* make_body(Response& response) {
    if (response.text || response.size == 0) {
        return MHD_create_response_from_buffer(
            response.size, response.text ? const_cast<char*>(response.text->data()) : nullptr,
            MHD_RESPMEM_PERSISTENT);
    }
    if (const auto place = response.source ? response.source->place() : std::nullopt) {
        if (const int copy = fcntl(place->descriptor, F_DUPFD_CLOEXEC, 0); copy >= 0) {
            return MHD_create_response_from_fd_at_offset64(response.size, copy, place->offset);
        }
    }
    return MHD_create_response_from_callback(
        response.size, stream_block, pull, response.source.release(),
        [](void* source) { delete static_cast<ByteSource*>(source); });
}

Request read_request(MHD_Connection* connection, const char* method, std::string_view target) {
    Request request;
    request.method = method;
    const auto question = target.find('?');
    request.path = target.substr(0, question);
    if (question != std::string_view::npos) {
        request.query = target.substr(question + 1);
    }
    MHD_get_connection_values(
        connection, MHD_HEADER_KIND,
        [](void* headers, MHD_ValueKind, const char* name, const char* value) {
            static_cast<Headers*>(headers)->emplace_back(to_lower(name),
                                                         trim(value == nullptr ? "" : value));
            return MHD_YES;
        },
        &request.headers);
    return request;
}

/// Raises the limit on open files, and returns how many of the connections fit within it. Each
/// connection needs a socket and up to two files.
unsigned make_room_for(unsigned connections) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    const auto room = std::max<rlim_t>(limit.rlim_cur / 3, Connections::lobby_size + 1);
    if (room - Connections::lobby_size >= connections) {
        return connections;
    }
    connections = static_cast<unsigned>(room - Connections::lobby_size);
    log_line(
        fmt::format("warning: the limit on open files allows only {} connections", connections));
    return connections;
}

}  // namespace

struct Server::State {
    Open open;
    Listener listener;
    std::string url;
    std::string certificate;
    std::string key;
    std::optional<Connections> connections;
    std::atomic<std::size_t> in_flight{0};
    std::atomic<bool> stopping{false};
    MHD_Daemon* daemon = nullptr;

    static void on_connection(void* self, MHD_Connection* connection, void** context,
                              MHD_ConnectionNotificationCode event) noexcept {
        auto& state = *static_cast<State*>(self);
        if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
            state.connections->close(*static_cast<Connections::Connection*>(*context));
            return;
        }
        const int socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
        *context = &state.connections->open(socket, address_text(*info->client_addr));
    }

    // This is the only callback that sees the URL before libmicrohttpd decodes it.
    static void* on_target(void* self, const char* target, MHD_Connection* connection) noexcept {
        auto& state = *static_cast<State*>(self);
        ++state.in_flight;
        state.connections->enter(peer_of(connection), Phase::headers);
        return new Transaction{target == nullptr ? "" : target};
    }

    static MHD_Result on_request(void* self, MHD_Connection* connection, const char* /*url*/,
                                 const char* method, const char* /*version*/, const char* body,
                                 std::size_t* body_size, void** context) noexcept {
        try {
            auto& state = *static_cast<State*>(self);
            auto& transaction = *static_cast<Transaction*>(*context);
            if (!transaction.exchange) {
                return state.begin(connection, method, transaction);
            }
            if (*body_size != 0) {
                const std::string_view piece(body, std::exchange(*body_size, 0));
                const bool goes_on = transaction.exchange->receive(piece);
                state.connections->count_received(peer_of(connection), piece.size());
                return goes_on ? MHD_YES : MHD_NO;
            }
            return state.answer(connection, transaction);
        } catch (const std::exception& error) {
            log_line(fmt::format("error: {}", error.what()));
            return MHD_NO;
        }
    }

    static void on_end(void* self, MHD_Connection* connection, void** context,
                       MHD_RequestTerminationCode how) noexcept {
        std::unique_ptr<Transaction> transaction(
            static_cast<Transaction*>(std::exchange(*context, nullptr)));
        if (!transaction) {
            return;
        }
        if (transaction->exchange) {
            transaction->exchange->ended(how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
        }
        transaction.reset();
        auto& state = *static_cast<State*>(self);
        state.connections->enter(peer_of(connection), Phase::rest);
        --state.in_flight;
    }

    MHD_Result begin(MHD_Connection* connection, const char* method, Transaction& transaction) {
        auto& peer = peer_of(connection);
        connections->enter(peer, Phase::answer);
        auto request = read_request(connection, method, transaction.target);
        request.address = peer.address;
        const bool skip_body = !request.header("expect").empty() ||
                               request.content_length().value_or(0) > max_discarded_bytes;
        transaction.exchange = open(std::move(request), [&](const std::string& token) {
            return transaction.has_seat = connections->admit(peer, token);
        });
        connections->enter(peer, Phase::body);
        return skip_body && transaction.exchange->is_refused() ? answer(connection, transaction)
                                                               : MHD_YES;
    }

    MHD_Result answer(MHD_Connection* connection, Transaction& transaction) {
        connections->enter(peer_of(connection), Phase::answer);
        auto response = transaction.exchange->respond();
        transaction.text = response.text;
        if (stopping || !transaction.has_seat) {
            response.headers.emplace_back("Connection", "close");
        }
        const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> made(make_body(response),
                                                                          MHD_destroy_response);
        if (!made) {
            return MHD_NO;
        }
        for (const auto& [name, value] : response.headers) {
            MHD_add_response_header(made.get(), name.c_str(), value.c_str());
        }
        return MHD_queue_response(connection, static_cast<unsigned>(response.status), made.get());
    }
};

Server::Server(const ServerOptions& options, Open open) : state_(std::make_unique<State>()) {
    auto& state = *state_;
    const bool secure = !options.tls_certificate.empty();
    state.open = std::move(open);
    const unsigned seats = make_room_for(options.max_connections);
    state.connections.emplace(seats, options.idle_time);
    state.listener = listen_on(options.listen);
    state.url = (secure ? "https://" : "http://") + state.listener.authority;

    const auto number = [](MHD_OPTION option, auto value) {
        return MHD_OptionItem{option, static_cast<intptr_t>(value), nullptr};
    };
    const auto callback = [&](MHD_OPTION option, auto* function) {
        return MHD_OptionItem{option, reinterpret_cast<intptr_t>(function), &state};
    };
    std::vector<MHD_OptionItem> settings{
        // Pass a duplicate, because the daemon closes the descriptor that it is given.
        number(MHD_OPTION_LISTEN_SOCKET,
               fcntl(state.listener.socket.descriptor(), F_DUPFD_CLOEXEC, 0)),
        number(MHD_OPTION_CONNECTION_LIMIT, seats + spare_sockets),
        number(MHD_OPTION_CONNECTION_TIMEOUT, options.idle_time.count()),
        number(MHD_OPTION_CONNECTION_MEMORY_LIMIT, connection_memory),
        number(MHD_OPTION_THREAD_STACK_SIZE, thread_stack),
        callback(MHD_OPTION_NOTIFY_CONNECTION, &State::on_connection),
        callback(MHD_OPTION_URI_LOG_CALLBACK, &State::on_target),
        callback(MHD_OPTION_NOTIFY_COMPLETED, &State::on_end)};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    if (secure) {
        flags |= MHD_USE_TLS;
        state.certificate = read_file(options.tls_certificate);
        state.key = read_file(options.tls_key);
        settings.push_back({MHD_OPTION_HTTPS_MEM_CERT, 0, state.certificate.data()});
        settings.push_back({MHD_OPTION_HTTPS_MEM_KEY, 0, state.key.data()});
        settings.push_back({MHD_OPTION_HTTPS_PRIORITIES, 0,
                            const_cast<char*>("NORMAL:-VERS-TLS1.0:-VERS-TLS1.1")});
    }
    settings.push_back(number(MHD_OPTION_END, 0));

    state.daemon = MHD_start_daemon(flags, 0, nullptr, nullptr, &State::on_request, &state,
                                    MHD_OPTION_ARRAY, settings.data(), MHD_OPTION_END);
    if (state.daemon == nullptr && secure) {
        throw Error(Errc::usage,
                    fmt::format("cannot serve TLS with `{}` and `{}`",
                                options.tls_certificate.string(), options.tls_key.string()))
            .with_note("they must be a PEM certificate and its own unencrypted PEM key");
    }
    if (state.daemon == nullptr) {
        throw Error(Errc::failure, fmt::format("cannot start a server on `{}`", options.listen));
    }
    state.listener.socket.close();
}

Server::~Server() {
    MHD_stop_daemon(state_->daemon);
}

const std::string& Server::url() const {
    return state_->url;
}

void Server::stop_accepting() {
    state_->stopping = true;
    // The daemon's thread may still poll the descriptor, so keep it open until the daemon stops.
    state_->listener.socket = File(MHD_quiesce_daemon(state_->daemon));
    shutdown(state_->listener.socket.descriptor(), SHUT_RDWR);
}

std::size_t Server::requests_in_flight() const {
    return state_->in_flight;
}

}  // namespace khub::registry
