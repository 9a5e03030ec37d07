#include <fmt/format.h>

#include <mutex>

#include "admin/maintenance.hpp"
#include "base/error.hpp"
#include "base/parallel.hpp"
#include "storage/schema.hpp"

namespace khub::registry {
namespace {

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
