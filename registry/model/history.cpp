#include "model/history.hpp"

#include <fmt/format.h>

#include "base/encoding.hpp"
#include "common/refusal.hpp"
#include "format/spec.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t min_abbreviation = 5;
constexpr std::size_t bytes_per_entry = 400;

Commit read_commit_row(const Row& row) {
    return {row[0].text, row[1].text, row[2].text, row[3].text, row[4].text, row[5].integer()};
}

}  // namespace

std::shared_ptr<const Snapshot> History::find(Sql& sql, const Repo& repo,
                                              std::string_view revision) {
    const std::string text(revision);
    if (is_commit_id(text)) {
        return find_commit(sql, repo, text);
    }
    if (const auto ref = repo.find_ref(text)) {
        return find_commit(sql, repo, repo.refs.at(*ref));
    }
    if (text.size() >= min_abbreviation && is_hex(text, text.size())) {
        const auto rows =
            sql.query("SELECT id FROM commits WHERE repo_id = $1 AND id > $2 AND id < $3 LIMIT 2",
                      {repo.id, text, text + 'g'});
        if (rows.size() == 1) {
            return find_commit(sql, repo, rows[0][0].text);
        }
    }
    return nullptr;
}

std::shared_ptr<const Snapshot> History::at(Sql& sql, const Repo& repo, std::string_view revision) {
    auto snapshot = find(sql, repo, revision);
    if (!snapshot) {
        refuse_unknown_revision(repo, revision);
    }
    return snapshot;
}

std::shared_ptr<const Snapshot> History::find_commit(Sql& sql, const Repo& repo,
                                                     const std::string& id) {
    if (auto known = cache_.find(repo.id + id)) {
        return known;
    }
    const auto rows = sql.query(
        "SELECT id, parent, title, message, author, created_at, root FROM commits "
        "WHERE repo_id = $1 AND id = $2",
        {repo.id, id});
    if (rows.empty()) {
        return nullptr;
    }
    Snapshot snapshot{read_commit_row(rows[0]), Tree::load(sql, repo.id, rows[0][6].text)};
    const auto bytes = snapshot.tree.below("").size() * bytes_per_entry +
                       snapshot.commit.title.size() + snapshot.commit.message.size();
    return cache_.add(repo.id + id, std::move(snapshot), bytes);
}

void refuse_unknown_revision(const Repo& repo, std::string_view revision) {
    throw Refusal(404, fmt::format("`{}` has no revision `{}`", repo.name.id.to_string(), revision),
                  "RevisionNotFound");
}

std::vector<Commit> list_commits(Sql& sql, const std::string& repo_id, const std::string& head,
                                 std::size_t skip, std::size_t count) {
    const auto rows = sql.query(
        "WITH RECURSIVE line (id, parent, depth) AS ("
        " SELECT id, parent, 0 FROM commits WHERE repo_id = $1 AND id = $2 UNION ALL"
        " SELECT c.id, c.parent, depth + 1 FROM line"
        " JOIN commits c ON c.repo_id = $1 AND c.id = line.parent"
        " WHERE depth + 1 < CAST($4 AS BIGINT)) "
        "SELECT c.id, c.parent, title, message, author, created_at FROM line "
        "JOIN commits c ON c.repo_id = $1 AND c.id = line.id "
        "WHERE depth >= CAST($3 AS BIGINT) ORDER BY depth",
        {repo_id, head, skip, skip + count});
    std::vector<Commit> commits;
    for (const auto& row : rows) {
        commits.push_back(read_commit_row(row));
    }
    return commits;
}

std::string insert_commit(Sql& sql, const std::string& repo_id, Commit commit, const Tree& tree) {
    if (commit.created_at == 0) {
        commit.created_at = now();
    }
    if (commit.id.empty()) {
        commit.id = git_blob_id(join({repo_id, tree.root(), commit.parent, commit.author,
                                      format_time(commit.created_at), commit.title, commit.message},
                                     "\n"));
    }
    tree.save(sql, repo_id);
    sql.query("INSERT INTO commits VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
              {repo_id, commit.id, commit.parent, tree.root(), commit.title, commit.message,
               commit.author, commit.created_at});
    return commit.id;
}

}  // namespace khub::registry
