#pragma once

#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace khub::registry {

/// Decides which connections are served, so that slow or anonymous clients cannot keep others out.
///
/// There is a fixed number of seats. A connection that finds none free waits in a small lobby until
/// its request shows who sent it, and may then take the seat of another, which is cut. Any thread
/// may call this.
class Connections {
    using Clock = std::chrono::steady_clock;

public:
    static constexpr unsigned lobby_size = 128;

    enum class Phase { headers, body, answer, rest };

    struct Connection {
        enum class Place { lobby, seat, gone };

        int socket = -1;
        std::string address;
        /// The id of its last request's token, or "".
        std::string token;
        Place place = Place::gone;
        Phase phase = Phase::headers;
        /// When the phase began. Each byte of a body moves it on a little.
        Clock::time_point since = Clock::now();
        /// How many connections its token or network has in the same place.
        std::map<std::string, unsigned>::iterator share;
        std::list<Connection>::iterator self;
    };

    Connections(unsigned seats, std::chrono::seconds idle_time);

    /// The socket must stay open until `close`.
    Connection& open(int socket, std::string address);
    void close(Connection& connection);

    /// Once a request's headers are in. False if it gets no seat.
    bool admit(Connection& connection, const std::string& token);
    void enter(Connection& connection, Phase phase);
    void count_received(Connection& connection, std::size_t bytes);

private:
    using Place = Connection::Place;

    struct Room {
        unsigned size = 0;
        std::map<std::string, unsigned> shares;
    };

    Room& room(Place place) { return place == Place::seat ? seats_ : lobby_; }
    void move(Connection& connection, Place place);
    void cut(Connection& connection);
    /// The connection in `place` with the least claim to it, of those that `may_go`; or nullptr.
    template <typename Filter>
    Connection* weakest(Place place, const Filter& may_go);
    [[nodiscard]] bool is_slow(const Connection& connection, Clock::time_point now) const;
    void cut_overdue(const std::stop_token& stop);

    const unsigned max_seats_;
    const std::chrono::seconds idle_time_;
    std::mutex mutex_;
    std::list<Connection> all_;
    Room seats_;
    Room lobby_;
    /// Last, since it uses the members above.
    std::jthread watcher_;
};

}  // namespace khub::registry
