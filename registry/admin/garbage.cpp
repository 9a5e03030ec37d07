#include <fmt/format.h>

#include <map>

#include "admin/maintenance.hpp"
#include "base/encoding.hpp"
#include "model/access.hpp"
#include "model/tree.hpp"

namespace khub::registry {
namespace {

/// The id and hash of each content that is old and in no commit.
Rows abandoned_contents(Sql& sql, const std::string& repo_id, Timestamp cutoff) {
    auto rows =
        sql.query("SELECT content_id, sha256 FROM contents WHERE repo_id = $1 AND touched_at <= $2",
                  {repo_id, cutoff});
    const auto committed = committed_contents(sql, repo_id);
    std::erase_if(rows, [&](const Row& row) { return committed.contains(row[0].text); });
    return rows;
}

std::size_t count_holders(Sql& sql, const std::string& sha256) {
    return sql.query("SELECT COUNT(*) FROM contents WHERE sha256 = $1", {sha256})[0][0].size();
}

}  // namespace

// Everything is found without the write lock, then found again under it before it is removed.
GarbageReport collect_garbage(Storage& storage, Timestamp cutoff, bool dry_run) {
    auto& database = storage.database();
    auto& blobs = storage.blobs();
    std::map<std::string, std::size_t> holders_that_would_go;
    for (const auto& repo : database.query("SELECT id FROM repos")) {
        const auto& id = repo[0].text;
        const auto abandoned = abandoned_contents(database, id, cutoff);
        if (dry_run) {
            for (const auto& row : abandoned) {
                ++holders_that_would_go[row[1].text];
            }
        } else if (!abandoned.empty()) {
            database.write([&](Sql& sql) {
                for (const auto& row : abandoned_contents(sql, id, cutoff)) {
                    sql.query("DELETE FROM contents WHERE repo_id = $1 AND content_id = $2",
                              {id, row[0]});
                }
            });
        }
    }

    GarbageReport report;
    const auto remove = [&](const BlobInfo& blob) {
        if (!dry_run) {
            blobs.remove(blob.key);
        }
        report = {report.blobs + 1, report.bytes + blob.size};
    };
    blobs.list(blobs_prefix, [&](const BlobInfo& blob) {
        const auto sha256 = fs::path(blob.key).filename().string();
        const auto going =
            holders_that_would_go.contains(sha256) ? holders_that_would_go[sha256] : 0;
        if (is_hex(sha256, 64) && count_holders(database, sha256) == going) {
            database.write([&](Sql& sql) {
                if (count_holders(sql, sha256) == going) {
                    remove(blob);
                }
            });
        }
    });
    blobs.list(parts_prefix, [&](const BlobInfo& part) {
        if (part.modified_at <= cutoff) {
            remove(part);
        }
    });
    if (!dry_run) {
        blobs.abandon_transfers(cutoff);
        database.write([&](Sql& sql) {
            audit(sql, {"operator"}, "gc", "-",
                  fmt::format("{} files, {} bytes", report.blobs, report.bytes));
        });
    }
    return report;
}

}  // namespace khub::registry
