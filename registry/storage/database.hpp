#pragma once

#include <concepts>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace khub::registry {

/// A parameter or a column. Both databases take and give numbers as text, and no column is null.
struct Cell {
    // Implicit, so that parameters can be written as a list.
    Cell(std::string value) : text(std::move(value)) {}
    Cell(std::string_view value) : text(value) {}
    Cell(const char* value) : text(value) {}
    template <std::integral T>
    Cell(T value) : text(std::to_string(static_cast<std::int64_t>(value))) {}

    [[nodiscard]] std::int64_t integer() const;
    [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(integer()); }
    [[nodiscard]] bool flag() const { return text != "0"; }

    std::string text;
};

using Row = std::vector<Cell>;
using Rows = std::vector<Row>;

/// Runs statements in the SQL that SQLite and PostgreSQL share, with parameters `$1`, `$2`, ...
class Sql {
public:
    virtual ~Sql() = default;
    Rows query(std::string_view statement, const Row& parameters = {});

protected:
    virtual Rows run(std::string_view statement, const Row& parameters) = 0;
};

/// The interface that each database driver implements.
class Connection : public Sql {
public:
    /// Begins a transaction that excludes every other writer, in other processes too.
    virtual void begin_writing() = 0;
    /// Begins a read-only transaction on a consistent snapshot.
    virtual void begin_reading() = 0;
    /// Returns false if the connection is broken or stuck in a transaction.
    [[nodiscard]] virtual bool is_reusable() = 0;
    /// The faults that the database finds in its own files, if it can look for them.
    virtual Strings check_itself() { return {}; }
    /// The column type of text that sorts by its bytes.
    [[nodiscard]] virtual std::string_view text_type() const = 0;
};

std::unique_ptr<Connection> connect_to_sqlite(const fs::path& file);
std::unique_ptr<Connection> connect_to_postgres(const std::string& url);

/// A pool of connections; any thread may use it. `query` is for single reads.
class Database : public Sql {
public:
    using Connect = std::function<std::unique_ptr<Connection>()>;
    using Work = std::function<void(Connection&)>;

    explicit Database(Connect connect) : connect_(std::move(connect)) {}

    /// Runs `work` as the only writer. When this returns, the changes are on disk; if it throws,
    /// there are none.
    void write(const Work& work);
    /// Runs `work` on a consistent snapshot, without blocking writers.
    void read(const Work& work);

private:
    class Lease;

    Rows run(std::string_view statement, const Row& parameters) override;
    void transact(void (Connection::*begin)(), const Work& work);

    Connect connect_;
    // Writers wait on this mutex before taking a connection, so that waiting writers cannot exhaust
    // the pool.
    std::mutex writer_;
    std::mutex mutex_;
    std::condition_variable returned_;
    std::vector<std::unique_ptr<Connection>> idle_;
    std::size_t lent_ = 0;
};

/// Applies the migrations that the database lacks, all or none. Throws for a newer schema.
void migrate(Database& database);

struct Table {
    std::string_view name;
    std::string_view primary_key;
};

/// The tables that hold a registry's state. Each table comes after the tables that it references.
std::vector<Table> state_tables();

}  // namespace khub::registry
