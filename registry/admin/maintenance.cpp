#include "admin/maintenance.hpp"

#include <fmt/format.h>

#include <map>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "base/parallel.hpp"
#include "model/repos.hpp"
#include "model/tree.hpp"
#include "storage/compressor.hpp"

namespace khub::registry {
namespace {

void check_repo(Sql& sql, const Repo& repo, CheckReport& report) {
    const auto complain = [&](std::string_view problem) {
        report.problems.push_back(fmt::format("{}: {}", repo.name.to_string(), problem));
    };
    const auto commits =
        sql.query("SELECT id, parent, root FROM commits WHERE repo_id = $1", {repo.id});
    std::set<std::string> known{""};
    for (const auto& commit : commits) {
        known.insert(commit[0].text);
    }
    std::set<std::string> accounted_for;
    for (const auto& row : sql.query(
             "SELECT content_id FROM contents WHERE repo_id = $1 AND stored = 1", {repo.id})) {
        accounted_for.insert(row[0].text);
    }
    // A mirror holds only what clients have requested, so missing commits and files are normal.
    const bool is_whole = !repo.is_mirrored();
    for (const auto& [ref, commit] : repo.refs) {
        if (is_whole && !known.contains(commit)) {
            complain(fmt::format("`{}` leads to the missing commit {}", ref, commit));
        }
    }
    for (const auto& commit : commits) {
        ++report.commits;
        if (!known.contains(commit[1].text)) {
            complain(fmt::format("the parent of commit {} is missing", commit[0].text));
        }
        try {
            for (const auto& [path, file] : Tree::load(sql, repo.id, commit[2].text).files()) {
                if (is_whole && accounted_for.insert(file.content_id()).second) {
                    complain(fmt::format("`{}` of commit {} has no content", path, commit[0].text));
                }
            }
        } catch (const Error& error) {
            complain(fmt::format("commit {}: {}", commit[0].text, error.message()));
        }
    }
}

/// What is wrong with a blob, or "".
std::string_view fault_of(BlobStore& blobs, const std::string& sha256, std::uint64_t size,
                          bool quick) {
    const auto found = blobs.size_of(blob_key(sha256));
    if (found != size) {
        return found ? "has the wrong size" : "is missing";
    }
    if (quick) {
        return "";
    }
    Hasher hasher(HashKind::sha256);
    blobs.open(blob_key(sha256), {0, size})->drain([&](auto piece) { hasher.update(piece); });
    return hasher.finish_hex() == sha256 ? "" : "has the wrong bytes";
}

/// Whether the compressed copy unpacks to the blob's bytes. Also true if there is no copy.
bool is_copy_sound(BlobStore& blobs, const std::string& sha256, std::uint64_t size, bool quick) {
    const auto found = blobs.size_of(compressed_key(sha256)).value_or(0);
    if (found == 0 || quick) {
        return found < size;
    }
    Hasher hasher(HashKind::sha256);
    ZstdReader reader(long_zstd, size, [&](std::string_view bytes) { hasher.update(bytes); });
    try {
        blobs.open(compressed_key(sha256), {0, found})->drain([&](auto piece) {
            reader.feed(piece);
        });
        reader.finish();
    } catch (const Error& error) {
        error.rethrow_unless(Errc::integrity);
        return false;
    }
    return hasher.finish_hex() == sha256;
}

void report_blob(Storage& storage, const std::string& sha256, std::string_view fault,
                 const CheckOptions& options, CheckReport& report) {
    Strings holders;
    for (const auto& row :
         storage.database().query("SELECT DISTINCT name FROM contents JOIN repos ON id = repo_id "
                                  "WHERE sha256 = $1 AND stored = 1 ORDER BY name",
                                  {sha256})) {
        holders.push_back(row[0].text);
    }
    if (holders.empty()) {
        return;  // A concurrent `gc` removed the blob.
    }
    report.problems.push_back(
        fmt::format("`{}` {} (used by {})", blob_key(sha256), fault, join(holders, ", ")));
    if (options.repair) {
        storage.database().write([&](Sql& sql) {
            sql.query("UPDATE contents SET stored = 0 WHERE sha256 = $1", {sha256});
            audit(sql, {"operator"}, "blob.forget", sha256, fault);
        });
    }
}

/// The id and hash of each content row that no commit uses and that was last touched by `cutoff`.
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

constexpr std::size_t copying_threads = 8;
constexpr std::size_t rows_at_a_time = 2000;

void copy_blob(Storage& source, Storage& destination, const std::string& sha256,
               std::uint64_t size) {
    const auto key = blob_key(sha256);
    StagedFile file(destination.staging());
    source.blobs().open(key, {0, size})->drain([&](std::string_view piece) { file.write(piece); });
    file.finish();
    if (file.sha256() != sha256) {
        throw Error(Errc::integrity, fmt::format("`{}` has the wrong bytes", key))
            .with_hint("run `khub-registry fsck` on the source");
    }
    destination.blobs().put(key, file.path());
}

void copy_table(Sql& from, Sql& to, const Table& table) {
    const auto select = fmt::format("SELECT * FROM {} ORDER BY {} LIMIT $1 OFFSET $2", table.name,
                                    table.primary_key);
    for (std::size_t done = 0;; done += rows_at_a_time) {
        const auto rows = from.query(select, {rows_at_a_time, done});
        if (rows.empty()) {
            return;
        }
        Strings places;
        while (places.size() < rows[0].size()) {
            places.push_back(fmt::format("${}", places.size() + 1));
        }
        const auto insert =
            fmt::format("INSERT INTO {} VALUES ({})", table.name, join(places, ", "));
        for (const auto& row : rows) {
            to.query(insert, row);
        }
    }
}

}  // namespace

CheckReport check_storage(Storage& storage, const CheckOptions& options) {
    CheckReport report;
    Rows blobs;
    storage.database().read([&](Connection& sql) {
        report.problems = sql.check_itself();
        for (const auto& row : sql.query("SELECT id FROM repos ORDER BY type, repo_key")) {
            check_repo(sql, load_repo(sql, row[0].text), report);
        }
        blobs = sql.query("SELECT DISTINCT sha256, size FROM contents WHERE stored = 1");
    });
    for (const auto& row : blobs) {
        ++report.blobs;
        const auto fault = fault_of(storage.blobs(), row[0].text, row[1].size(), options.quick);
        if (!fault.empty()) {
            report_blob(storage, row[0].text, fault, options, report);
        }
        if (gets_compressed_copy(row[1].size()) &&
            !is_copy_sound(storage.blobs(), row[0].text, row[1].size(), options.quick)) {
            const auto key = compressed_key(row[0].text);
            report.problems.push_back(
                fmt::format("the compressed copy `{}` has the wrong bytes", key));
            if (options.repair) {
                storage.blobs().remove(key);
            }
        }
    }
    return report;
}

// Candidates are found without the write lock, then checked again under the lock before removal.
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
        // A compressed copy counts toward the bytes freed, but not as a separate file.
        report.blobs += blob.key.starts_with(compressed_prefix) ? 0 : 1;
        report.bytes += blob.size;
    };
    const auto remove_unless_held = [&](const BlobInfo& blob) {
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
    };
    blobs.list(compressed_prefix, remove_unless_held);
    blobs.list(blobs_prefix, remove_unless_held);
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

CompressionReport compress_storage(Storage& storage) {
    const auto blobs =
        storage.database().query("SELECT DISTINCT sha256, size FROM contents WHERE stored = 1");
    CompressionReport report;
    std::mutex counting;
    const auto threads =
        std::min<std::size_t>(std::thread::hardware_concurrency(), copying_threads);
    parallel_for(blobs.size(), threads, [&](std::size_t index) {
        const auto& sha256 = blobs[index][0].text;
        const auto size = blobs[index][1].size();
        try {
            if (make_compressed_copy(storage, sha256, size)) {
                const auto compressed = storage.blobs().size_of(compressed_key(sha256)).value_or(0);
                const std::lock_guard lock(counting);
                ++report.blobs;
                report.bytes += size;
                report.compressed_bytes += compressed != 0 ? compressed : size;
            }
        } catch (const Error& error) {
            const std::lock_guard lock(counting);
            report.problems.push_back(error.message());
        }
    });
    return report;
}

CopyReport copy_storage(Storage& source, Storage& destination, bool overwrite) {
    if (source.id() == destination.id()) {
        throw Error(Errc::usage, "the source and the destination are the same registry");
    }
    if (!overwrite &&
        !destination.database().query("SELECT 1 FROM repos UNION SELECT 1 FROM tokens").empty()) {
        throw Error(Errc::usage, "the destination already holds a registry")
            .with_hint("add `--overwrite` to replace it, as when renewing a backup");
    }
    CopyReport report;
    source.database().read([&](Sql& from) {
        const auto blobs =
            from.query("SELECT DISTINCT sha256, size FROM contents WHERE stored = 1");
        std::mutex counting;
        parallel_for(blobs.size(), copying_threads, [&](std::size_t index) {
            const auto& sha256 = blobs[index][0].text;
            const auto size = blobs[index][1].size();
            if (destination.blobs().size_of(blob_key(sha256)) != size) {
                copy_blob(source, destination, sha256, size);
                const std::lock_guard lock(counting);
                ++report.blobs;
                report.bytes += size;
            }
        });
        destination.database().write([&](Sql& to) {
            for (const auto& table : state_tables()) {
                to.query(fmt::format("DELETE FROM {}", table.name));
                copy_table(from, to, table);
            }
            to.query("UPDATE settings SET value = $1 WHERE name = 'storage-id'",
                     {destination.id()});
            report.repos = to.query("SELECT COUNT(*) FROM repos")[0][0].size();
        });
    });
    return report;
}

}  // namespace khub::registry
