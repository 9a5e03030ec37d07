#include "storage/database.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_connections = 16;

}  // namespace

std::int64_t Cell::integer() const {
    if (const auto number = parse_integer(text)) {
        return *number;
    }
    throw Error(Errc::io, fmt::format("the database has `{}` where a number belongs", text));
}

Rows Sql::query(std::string_view statement, const Row& parameters) {
    for (const auto& parameter : parameters) {
        // PostgreSQL cannot store it, and the two kinds of storage must hold the same things.
        if (parameter.text.find('\0') != std::string::npos) {
            throw Error(Errc::invalid_input, "text may not contain a NUL character");
        }
    }
    return run(statement, parameters);
}

class Database::Lease {
public:
    explicit Lease(Database& pool) : pool_(pool) {
        std::unique_lock lock(pool_.mutex_);
        pool_.returned_.wait(lock, [this] { return pool_.lent_ < max_connections; });
        ++pool_.lent_;
        if (!pool_.idle_.empty()) {
            connection_ = std::move(pool_.idle_.back());
            pool_.idle_.pop_back();
        }
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ~Lease() {
        const std::lock_guard lock(pool_.mutex_);
        if (connection_) {
            pool_.idle_.push_back(std::move(connection_));
        }
        --pool_.lent_;
        pool_.returned_.notify_one();
    }

    Connection& connection() {
        if (!connection_ || !connection_->is_reusable()) {
            discard();
            connection_ = pool_.connect_();
        }
        return *connection_;
    }

    void discard() { connection_.reset(); }

private:
    Database& pool_;
    std::unique_ptr<Connection> connection_;
};

Rows Database::run(std::string_view statement, const Row& parameters) {
    return Lease(*this).connection().query(statement, parameters);
}

void Database::transact(void (Connection::*begin)(), const Work& work) {
    Lease lease(*this);
    auto& connection = lease.connection();
    try {
        (connection.*begin)();
        work(connection);
        connection.query("COMMIT");
    } catch (...) {
        try {
            connection.query("ROLLBACK");
        } catch (const Error&) {
            // Closing ends the transaction too, if the failure has not already.
            lease.discard();
        }
        throw;
    }
}

void Database::write(const Work& work) {
    const std::lock_guard lock(writer_);
    transact(&Connection::begin_writing, work);
}

void Database::read(const Work& work) {
    transact(&Connection::begin_reading, work);
}

}  // namespace khub::registry
