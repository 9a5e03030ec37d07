#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <cerrno>

#include "base/error.hpp"
#include "base/text.hpp"
#include "storage/database.hpp"

namespace khub::registry {
namespace {

class PostgresConnection final : public Connection {
public:
    explicit PostgresConnection(const std::string& url) {
        // libpq's complaint about a malformed URL would quote it, password and all.
        PQconninfoOption* parsed = PQconninfoParse(url.c_str(), nullptr);
        if (parsed == nullptr) {
            throw Error(Errc::usage, "the database's URL is malformed")
                .with_hint("write it like `postgresql://USER@HOST:PORT/NAME`");
        }
        PQconninfoFree(parsed);

        // What the URL says overrides the defaults that come before it.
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
        // The lock's number spells `khub`. The timeout frees it when its holder's machine dies.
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
