#include <fcntl.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sqlite3.h>

#include <array>
#include <cerrno>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "storage/database.hpp"

namespace khub::registry {
namespace {

constexpr int busy_patience_ms = 60'000;
constexpr std::size_t max_prepared_statements = 256;

class SqliteConnection final : public Connection {
public:
    explicit SqliteConnection(fs::path file) : file_(std::move(file)) {
        sqlite3* handle = nullptr;
        const int status = sqlite3_open_v2(file_.c_str(), &handle,
                                           SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
        handle_.reset(handle);
        check(status);
        sqlite3_busy_timeout(handle, busy_patience_ms);
        // FULL syncs the log at each commit, so that an acknowledged write survives a power cut.
        check(sqlite3_exec(handle,
                           "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                           "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY",
                           nullptr, nullptr, nullptr));
    }

    void begin_writing() override { query("BEGIN IMMEDIATE"); }
    void begin_reading() override { query("BEGIN"); }
    bool is_reusable() override { return sqlite3_get_autocommit(handle_.get()) != 0; }
    [[nodiscard]] std::string_view text_type() const override { return "TEXT"; }

    Strings check_itself() override {
        Strings faults;
        for (const auto& row : query("PRAGMA integrity_check")) {
            faults.push_back(row[0].text);
        }
        std::erase(faults, "ok");
        return faults;
    }

private:
    using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

    Rows run(std::string_view text, const Row& parameters) override {
        sqlite3_stmt* statement = prepare(text);
        const Statement reset_afterwards(statement, sqlite3_reset);
        int index = 0;
        for (const auto& parameter : parameters) {
            check(sqlite3_bind_text64(statement, ++index, parameter.text.c_str(),
                                      parameter.text.size(), SQLITE_STATIC, SQLITE_UTF8));
        }
        Rows rows;
        int status = sqlite3_step(statement);
        for (; status == SQLITE_ROW; status = sqlite3_step(statement)) {
            const int columns = sqlite3_column_count(statement);
            auto& row = rows.emplace_back();
            row.reserve(static_cast<std::size_t>(columns));
            for (int column = 0; column < columns; ++column) {
                const auto* cell = sqlite3_column_text(statement, column);
                row.emplace_back(cell == nullptr ? "" : reinterpret_cast<const char*>(cell));
            }
        }
        check(status);
        return rows;
    }

    sqlite3_stmt* prepare(std::string_view text) {
        if (const auto found = prepared_.find(text); found != prepared_.end()) {
            return found->second.get();
        }
        if (prepared_.size() == max_prepared_statements) {
            prepared_.clear();
        }
        // SQLite treats `$2` as a name and numbers it by order of appearance, while `?2` is always
        // parameter 2.
        const auto numbered = replace_all(text, "$", "?");
        sqlite3_stmt* statement = nullptr;
        check(sqlite3_prepare_v2(handle_.get(), numbered.c_str(), -1, &statement, nullptr));
        prepared_.emplace(text, Statement(statement, sqlite3_finalize));
        return statement;
    }

    void check(int status) const {
        if (status == SQLITE_OK || status == SQLITE_DONE) {
            return;
        }
        if (status == SQLITE_FULL) {
            throw os_error("write", file_.string(), ENOSPC);
        }
        if (const int number = sqlite3_system_errno(handle_.get());
            status == SQLITE_IOERR && number != 0) {
            throw os_error("use the database", file_.string(), number);
        }
        throw Error(Errc::io, fmt::format("cannot use the database `{}`: {}", file_.string(),
                                          sqlite3_errmsg(handle_.get())));
    }

    fs::path file_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close_v2};
    std::map<std::string, Statement, std::less<>> prepared_;
};

}  // namespace

std::unique_ptr<Connection> connect_to_sqlite(const fs::path& file) {
    // Create the file with mode 0600, because the database holds the signing key. Do not open an
    // existing file: closing any descriptor would drop the locks that SQLite holds on it.
    if (!path_exists(file)) {
        File::open(file, O_WRONLY | O_CREAT, 0600).close();
    }
    return std::make_unique<SqliteConnection>(file);
}

namespace {

class PostgresConnection final : public Connection {
public:
    explicit PostgresConnection(const std::string& url) {
        // Check the URL first, because libpq's own error would quote it, including the password.
        PQconninfoOption* parsed = PQconninfoParse(url.c_str(), nullptr);
        if (parsed == nullptr) {
            throw Error(Errc::usage, "the database's URL is malformed")
                .with_hint("write it like `postgresql://USER@HOST:PORT/NAME`");
        }
        PQconninfoFree(parsed);

        // Settings in the URL (`dbname`) override the keys listed before it.
        const std::array<const char*, 5> keys{"connect_timeout", "application_name", "dbname",
                                              "client_encoding", nullptr};
        const std::array<const char*, 5> values{"10", "khub-registry", url.c_str(), "UTF8",
                                                nullptr};
        handle_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
        if (PQstatus(handle_.get()) != CONNECTION_OK) {
            throw failure(Errc::network, "connect to");
        }
        PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
    }

    void begin_writing() override {
        // The lock's number is `khub` in ASCII. The timeout releases the lock if the holder's
        // machine dies.
        collect(PQexec(handle_.get(),
                       "BEGIN ISOLATION LEVEL READ COMMITTED;"
                       "SET LOCAL idle_in_transaction_session_timeout = '60s';"
                       "SELECT pg_advisory_xact_lock(1802007906)"));
    }

    void begin_reading() override { query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); }

    bool is_reusable() override {
        // An idle connection has something to read only when the server has hung up.
        pollfd socket{PQsocket(handle_.get()), POLLIN, 0};
        return PQtransactionStatus(handle_.get()) == PQTRANS_IDLE && poll(&socket, 1, 0) == 0;
    }

    [[nodiscard]] std::string_view text_type() const override { return R"(TEXT COLLATE "C")"; }

private:
    Rows run(std::string_view statement, const Row& parameters) override {
        std::vector<const char*> values;
        for (const auto& parameter : parameters) {
            values.push_back(parameter.text.c_str());
        }
        return collect(PQexecParams(handle_.get(), std::string(statement).c_str(),
                                    static_cast<int>(values.size()), nullptr, values.data(),
                                    nullptr, nullptr, 0));
    }

    Rows collect(PGresult* result) const {
        const std::unique_ptr<PGresult, void (*)(PGresult*)> owner(result, PQclear);
        const auto status = PQresultStatus(result);
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
            const char* field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
            const std::string_view state = field == nullptr ? "" : field;
            if (state == "53100") {
                throw os_error("write to", "PostgreSQL", ENOSPC);
            }
            if (state == "22021") {
                throw Error(Errc::invalid_input, "text must be valid UTF-8");
            }
            throw failure(PQstatus(handle_.get()) == CONNECTION_OK ? Errc::io : Errc::network,
                          "use");
        }
        Rows rows(static_cast<std::size_t>(PQntuples(result)));
        int index = 0;
        for (auto& row : rows) {
            for (int column = 0; column < PQnfields(result); ++column) {
                row.emplace_back(PQgetvalue(result, index, column));
            }
            ++index;
        }
        return rows;
    }

    [[nodiscard]] Error failure(Errc code, std::string_view action) const {
        return {code, fmt::format("cannot {} PostgreSQL: {}", action,
                                  trim(PQerrorMessage(handle_.get())))};
    }

    std::unique_ptr<PGconn, void (*)(PGconn*)> handle_{nullptr, PQfinish};
};

}  // namespace

std::unique_ptr<Connection> connect_to_postgres(const std::string& url) {
    return std::make_unique<PostgresConnection>(url);
}

}  // namespace khub::registry
