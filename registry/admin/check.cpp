#include <fmt/format.h>

#include "admin/maintenance.hpp"
#include "model/repos.hpp"
#include "model/tree.hpp"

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
    // A mirror holds only what it has been asked for.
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
        return;  // It was collected while we looked.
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
    }
    return report;
}

}  // namespace khub::registry
