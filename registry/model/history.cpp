#include "model/history.hpp"

#include "base/encoding.hpp"
#include "base/parallel.hpp"
#include "common/refusal.hpp"

namespace khub::registry {
namespace {

constexpr std::size_t min_abbreviation = 5;
constexpr std::size_t bytes_per_entry = 400;

Commit read_commit_row(const Row& row) {
    return {row[0].text, row[1].text, row[2].text, row[3].text, row[4].text, row[5].integer()};
}

// Storing is mostly waiting, for the disk to sync or for S3.
constexpr std::size_t storing_threads = 8;

}  // namespace

std::shared_ptr<const Snapshot> History::find(Sql& sql, const Repo& repo,
                                              std::string_view revision) {
    const std::string text(revision);
    if (auto commit = is_commit_id(text) ? find_commit(sql, repo, text) : nullptr) {
        return commit;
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

std::optional<Content> find_content(Sql& sql, const std::string& repo_id, const std::string& id) {
    const auto rows = sql.query(
        "SELECT sha256, git_id, size FROM contents "
        "WHERE repo_id = $1 AND content_id = $2 AND stored = 1",
        {repo_id, id});
    if (rows.empty()) {
        return std::nullopt;
    }
    return Content{id, rows[0][0].text, rows[0][1].text, rows[0][2].size()};
}

void store_contents(Storage& storage, const std::string& repo_id,
                    const std::vector<Arrival>& arrivals) {
    if (arrivals.empty()) {
        return;
    }
    // Write the record before the blob. `gc` removes only blobs without a record, so it cannot
    // remove this blob while it is being stored.
    storage.database().write([&](Sql& sql) {
        load_repo(sql, repo_id);
        for (const auto& [content, file] : arrivals) {
            sql.query(
                "INSERT INTO contents VALUES ($1, $2, $3, $4, $5, 0, $6) "
                "ON CONFLICT (repo_id, content_id) DO UPDATE SET touched_at = excluded.touched_at, "
                "git_id = COALESCE(NULLIF(excluded.git_id, ''), contents.git_id)",
                {repo_id, content.id, content.sha256, content.git_id, content.size, now()});
        }
    });
    // An existing blob is overwritten, which repairs it if it was damaged.
    parallel_for(arrivals.size(), storing_threads, [&](std::size_t index) {
        storage.blobs().put(blob_key(arrivals[index].content.sha256), arrivals[index].file);
    });
    storage.database().write([&](Sql& sql) {
        for (const auto& [content, file] : arrivals) {
            sql.query(
                "UPDATE contents SET stored = 1 "
                "WHERE repo_id = $1 AND content_id = $2 AND sha256 = $3",
                {repo_id, content.id, content.sha256});
        }
    });
}

void share_content(Sql& sql, const std::string& from_repo_id, const std::string& to_repo_id,
                   const std::string& sha256) {
    if (const auto content = find_content(sql, from_repo_id, sha256)) {
        sql.query(
            "INSERT INTO contents VALUES ($1, $2, $2, $3, $4, 1, $5) "
            "ON CONFLICT (repo_id, content_id) DO UPDATE "
            "SET stored = 1, touched_at = excluded.touched_at",
            {to_repo_id, sha256, content->git_id, content->size, now()});
    }
}

std::optional<std::string> read_content(Storage& storage, const std::string& repo_id,
                                        const RepoFile& file, std::size_t limit) {
    const auto content = find_content(storage.database(), repo_id, file.content_id());
    if (!content || content->size > limit) {
        return std::nullopt;
    }
    return storage.blobs().read(blob_key(content->sha256), content->size);
}

}  // namespace khub::registry
