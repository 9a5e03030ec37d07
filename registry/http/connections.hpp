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
/// A connection needs one of a fixed number of seats to be served. If no seat is free, it waits in
/// a small lobby until its request identifies the sender. It may then take the seat of another
/// connection, which is closed. Any thread may use this class.
class Connections {
    using Clock = std::chrono::steady_clock;

public:
    static constexpr unsigned lobby_size = 128;

    enum class Phase { headers, body, answer, rest };

    struct Connection {
        enum class Place { lobby, seat, gone };

        int socket = -1;
        std::string address;
        /// The id of the token in this connection's last request, or "".
        std::string token;
        Place place = Place::gone;
        Phase phase = Phase::headers;
        /// When the phase began. Each body byte received advances this by `time_per_byte`, so a
        /// body that keeps arriving never looks slow.
        Clock::time_point since = Clock::now();
        /// Points to the number of connections that this token or network has in the same `place`.
        std::map<std::string, unsigned>::iterator share;
        std::list<Connection>::iterator self;
    };

    Connections(unsigned seats, std::chrono::seconds idle_time);

    /// The socket must stay open until `close`.
    Connection& open(int socket, std::string address);
    void close(Connection& connection);

    /// Call this once a request's headers have arrived. Returns false if the connection gets no
    /// seat.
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
    /// The connection in `place` to drop first, among those that `may_go` accepts; or nullptr.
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
    /// Declared last, because the thread uses the members above.
    std::jthread watcher_;
};

}  // namespace khub::registry
