#include "storage/database.hpp"

#include <fmt/format.h>

#include <array>

#include "base/error.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t max_connections = 16;

// Migration N is at index N - 1. Never edit a released migration; add a new one.
constexpr std::array<std::string_view, 2> migrations{
    R"(
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, name TEXT NOT NULL, scopes TEXT NOT NULL,
    created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, revoked_at BIGINT NOT NULL);
CREATE TABLE audit (
    id BIGINT PRIMARY KEY, at BIGINT NOT NULL, actor TEXT NOT NULL, token_id TEXT NOT NULL,
    address TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE namespaces (owner_key TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE upstream_namespaces (
    owner_key TEXT PRIMARY KEY, overview TEXT NOT NULL, checked_at BIGINT NOT NULL);
CREATE TABLE repos (
    id TEXT PRIMARY KEY, type TEXT NOT NULL, repo_key TEXT NOT NULL, owner_key TEXT NOT NULL,
    name TEXT NOT NULL, private BIGINT NOT NULL, upstream_info TEXT NOT NULL,
    created_at BIGINT NOT NULL, modified_at BIGINT NOT NULL, checked_at BIGINT NOT NULL,
    generation BIGINT NOT NULL, UNIQUE (type, repo_key));
CREATE INDEX repos_by_owner ON repos (owner_key);
CREATE TABLE refs (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, ref TEXT NOT NULL,
    commit_id TEXT NOT NULL, PRIMARY KEY (repo_id, ref));
CREATE TABLE commits (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, id TEXT NOT NULL,
    parent TEXT NOT NULL, root TEXT NOT NULL, title TEXT NOT NULL, message TEXT NOT NULL,
    author TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (repo_id, id));
CREATE TABLE folders (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, id TEXT NOT NULL,
    entries TEXT NOT NULL, PRIMARY KEY (repo_id, id));
CREATE TABLE contents (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, content_id TEXT NOT NULL,
    sha256 TEXT NOT NULL, git_id TEXT NOT NULL, size BIGINT NOT NULL, stored BIGINT NOT NULL,
    touched_at BIGINT NOT NULL, PRIMARY KEY (repo_id, content_id));
CREATE INDEX contents_by_hash ON contents (sha256);
CREATE TABLE pull_requests (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, number BIGINT NOT NULL,
    title TEXT NOT NULL, description TEXT NOT NULL, author TEXT NOT NULL, branch TEXT NOT NULL,
    base_commit TEXT NOT NULL, status TEXT NOT NULL, created_at BIGINT NOT NULL,
    PRIMARY KEY (repo_id, number))
)",
    R"(
ALTER TABLE repos ADD COLUMN indexed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE repos ADD COLUMN summary TEXT NOT NULL DEFAULT '';
ALTER TABLE repos ADD COLUMN keywords TEXT NOT NULL DEFAULT '';
ALTER TABLE repos ADD COLUMN backends TEXT NOT NULL DEFAULT '';
CREATE INDEX repos_to_index ON repos (id) WHERE indexed = 0;
CREATE INDEX repos_by_time ON repos (type, modified_at);
CREATE TABLE facets (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, kind TEXT NOT NULL,
    value TEXT NOT NULL, PRIMARY KEY (repo_id, kind, value));
CREATE INDEX facets_by_value ON facets (kind, value, repo_id)
)"};

}  // namespace

std::int64_t Cell::integer() const {
    if (const auto number = parse_integer(text)) {
        return *number;
    }
    throw Error(Errc::io, fmt::format("the database has `{}` where a number belongs", text));
}

Rows Sql::query(std::string_view statement, const Row& parameters) {
    for (const auto& parameter : parameters) {
        // PostgreSQL cannot store NUL in text. Refuse it for SQLite too, so that both hold the same
        // data.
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
            // The rollback failed, so close the connection, which also ends any open transaction.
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

void migrate(Database& database) {
    database.write([](Connection& sql) {
        sql.query("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY)");
        const auto applied =
            sql.query("SELECT COALESCE(MAX(number), 0) FROM migrations")[0][0].size();
        if (applied > migrations.size()) {
            throw Error(Errc::failure,
                        fmt::format("the database has schema {}, and this khub-registry knows {}",
                                    applied, migrations.size()))
                .with_hint("upgrade khub");
        }
        for (auto index = applied; index < migrations.size(); ++index) {
            for (const auto& statement : split(migrations.at(index), ';')) {
                sql.query(replace_all(statement, "TEXT", sql.text_type()));
            }
            sql.query("INSERT INTO migrations VALUES ($1)", {index + 1});
        }
    });
}

std::vector<Table> state_tables() {
    return {{"settings", "name"},
            {"tokens", "id"},
            {"audit", "id"},
            {"namespaces", "owner_key"},
            {"upstream_namespaces", "owner_key"},
            {"repos", "id"},
            {"refs", "repo_id, ref"},
            {"commits", "repo_id, id"},
            {"folders", "repo_id, id"},
            {"contents", "repo_id, content_id"},
            {"pull_requests", "repo_id, number"},
            {"facets", "repo_id, kind, value"}};
}

}  // namespace khub::registry
