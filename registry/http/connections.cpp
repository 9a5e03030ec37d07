#include "http/connections.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <tuple>
#include <utility>

namespace khub::registry {
namespace {

using namespace std::chrono_literals;

/// A body that arrives at less than a kilobyte per second falls behind.
constexpr auto time_per_byte = 1ms;
/// How far an anonymous request may fall behind before it can lose its seat in a full server.
constexpr auto anonymous_grace = 2s;

/// The token or network that a connection is counted under. IPv6 addresses are grouped by /64,
/// because one client may own a whole /64.
std::string owner_of(const Connections::Connection& connection) {
    if (!connection.token.empty()) {
        return "token " + connection.token;
    }
    in6_addr address{};
    if (inet_pton(AF_INET6, connection.address.c_str(), &address) == 1 &&
        !IN6_IS_ADDR_V4MAPPED(&address)) {
        return "network " + std::string(&address.s6_addr[0], &address.s6_addr[8]);
    }
    return connection.address;
}

}  // namespace

Connections::Connections(unsigned seats, std::chrono::seconds idle_time)
    : max_seats_(seats),
      idle_time_(idle_time),
      watcher_([this](const std::stop_token& stop) { cut_overdue(stop); }) {}

Connections::Connection& Connections::open(int socket, std::string address) {
    const std::lock_guard lock(mutex_);
    Connection& connection = all_.emplace_back(Connection{socket, std::move(address)});
    connection.self = std::prev(all_.end());
    if (seats_.size < max_seats_) {
        move(connection, Place::seat);
        return connection;
    }
    if (lobby_.size == lobby_size) {
        cut(*weakest(Place::lobby, [](const Connection&, bool) { return true; }));
    }
    move(connection, Place::lobby);
    return connection;
}

void Connections::close(Connection& connection) {
    const std::lock_guard lock(mutex_);
    move(connection, Place::gone);
    all_.erase(connection.self);
}

bool Connections::admit(Connection& connection, const std::string& token) {
    const std::lock_guard lock(mutex_);
    connection.token = token;
    if (connection.place == Place::gone) {
        return false;
    }
    if (connection.place == Place::lobby && seats_.size == max_seats_) {
        const auto own = seats_.shares.find(owner_of(connection));
        const unsigned share = own != seats_.shares.end() ? own->second : 0;
        Connection* loser = weakest(Place::seat, [&](const Connection& other, bool slow) {
            const bool are_equals = other.token.empty() == token.empty();
            return slow || (are_equals ? other.share->second > share + 1 : other.token.empty());
        });
        if (loser == nullptr) {
            return false;
        }
        cut(*loser);
    }
    move(connection, Place::seat);
    return true;
}

void Connections::enter(Connection& connection, Phase phase) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(connection.phase, phase) != phase) {
        connection.since = Clock::now();
    }
}

void Connections::count_received(Connection& connection, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    connection.since = std::min<Clock::time_point>(
        Clock::now(), connection.since + time_per_byte * static_cast<std::int64_t>(bytes));
}

void Connections::move(Connection& connection, Place place) {
    if (connection.place != Place::gone) {
        Room& left = room(connection.place);
        --left.size;
        if (--connection.share->second == 0) {
            left.shares.erase(connection.share);
        }
    }
    connection.place = place;
    if (place != Place::gone) {
        Room& entered = room(place);
        ++entered.size;
        connection.share = entered.shares.try_emplace(owner_of(connection)).first;
        ++connection.share->second;
    }
}

// Only shuts the socket down. The connection's own thread then sees the end of the stream and
// closes the socket.
void Connections::cut(Connection& connection) {
    shutdown(connection.socket, SHUT_RDWR);
    move(connection, Place::gone);
}

template <typename Filter>
Connections::Connection* Connections::weakest(Place place, const Filter& may_go) {
    const auto now = Clock::now();
    const auto weakness = [&](const Connection& one) {
        return std::tuple(is_slow(one, now), one.token.empty(), one.share->second,
                          one.phase == Phase::rest, now - one.since);
    };
    Connection* found = nullptr;
    for (Connection& one : all_) {
        if (one.place == place && may_go(one, is_slow(one, now)) &&
            (found == nullptr || weakness(one) > weakness(*found))) {
            found = &one;
        }
    }
    return found;
}

bool Connections::is_slow(const Connection& connection, Clock::time_point now) const {
    const bool is_sending = connection.phase == Phase::headers || connection.phase == Phase::body;
    return is_sending &&
           now - connection.since >
               (connection.token.empty() ? std::min(anonymous_grace, idle_time_) : idle_time_);
}

// libmicrohttpd's timeout ends silent connections, but not those that send a byte now and then. An
// upload with a token is exempt, and may be slow as long as nobody needs its seat.
void Connections::cut_overdue(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, 500ms, [&] { return stop.stop_requested(); })) {
        const auto now = Clock::now();
        for (Connection& one : all_) {
            const bool is_exempt =
                one.phase == Phase::answer || (one.phase == Phase::body && !one.token.empty());
            if (one.place != Place::gone && !is_exempt && now - one.since > idle_time_) {
                cut(one);
            }
        }
    }
}

}  // namespace khub::registry
