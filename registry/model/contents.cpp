#include "model/contents.hpp"

#include "base/parallel.hpp"
#include "model/repos.hpp"

namespace khub::registry {
namespace {

// Storing is mostly waiting, for the disk to sync or for S3.
constexpr std::size_t storing_threads = 8;

}  // namespace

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
    // The record comes before the blob: `gc` removes only blobs that no record names, and so
    // cannot take this one from under us.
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
    // An existing blob is replaced, which repairs a damaged one.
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
