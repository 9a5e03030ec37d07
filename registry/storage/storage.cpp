#include "storage/storage.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "base/error.hpp"

namespace khub::registry {
namespace {

constexpr const char* marker_key = "storage-id";

Database::Connect connector(const StorageOptions& options, Storage::IfAbsent if_absent) {
    const auto& url = options.database;
    if (url.starts_with("postgresql://") || url.starts_with("postgres://")) {
        return [url] { return connect_to_postgres(url); };
    }
    if (!url.empty()) {
        throw Error(Errc::usage, "the database's URL must start with `postgresql://`")
            .with_hint("leave it out to use SQLite in the registry's folder");
    }
    const auto file = fs::absolute(options.folder / "registry.db");
    if (if_absent == Storage::IfAbsent::fail && !is_file(file)) {
        throw Error(Errc::usage, fmt::format("`{}` holds no registry", options.folder.string()))
            .with_hint("`khub serve` makes one; for one in PostgreSQL, give `--database` too");
    }
    return [file] { return connect_to_sqlite(file); };
}

}  // namespace

using namespace std::chrono_literals;

StagingFolder::StagingFolder(const fs::path& parent) : path_(parent / random_hex(8)) {
    make_folders(parent);
    // This lock stops us from removing a folder that another process has created but not yet
    // locked.
    const auto turn = FileLock::acquire(parent / "lock", 60s);
    if (turn) {
        for (const auto& name : list_folder(parent)) {
            if (is_hex(name, 16) && FileLock::acquire(parent / name / "lock", 0s)) {
                remove_tree(parent / name);
            }
        }
    }
    make_folders(path_);
    in_use_ = FileLock::acquire(path_ / "lock", 0s);
}

StagingFolder::~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

StagedFile::StagedFile(const fs::path& folder)
    : path_(folder / random_hex(12)),
      file_(File::open(path_, O_WRONLY | O_CREAT | O_EXCL, 0600)),
      hasher_(HashKind::sha256) {}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : path_(std::exchange(other.path_, {})),
      file_(std::move(other.file_)),
      hasher_(std::move(other.hasher_)),
      size_(other.size_),
      sha256_(std::move(other.sha256_)) {}

StagedFile::~StagedFile() {
    if (!path_.empty()) {
        ::unlink(path_.c_str());
    }
}

void StagedFile::write(std::string_view bytes) {
    file_.write(bytes);
    hasher_->update(bytes);
    size_ += bytes.size();
}

void StagedFile::finish() {
    sha256_ = hasher_->finish_hex();
    hasher_.reset();
    file_.close();
}

std::string StagedFile::compute_git_id(HashKind kind) const {
    return Hasher::git_blob(size_, kind).update_from_file(path_).finish_hex();
}

Storage::Storage(const StorageOptions& options, IfAbsent if_absent)
    : database_(connector(options, if_absent)),
      blobs_(options.blobs.empty() ? open_file_blobs(options.folder)
                                   : open_s3_blobs(options.blobs)),
      staging_(options.folder / "staging") {
    migrate(database_);
    id_ = setting("storage-id", random_hex(16));
    match_blobs_to_database();
}

std::string Storage::setting(std::string_view name, const std::string& initial) {
    std::string value;
    database_.write([&](Sql& sql) {
        sql.query("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", {name, initial});
        value = sql.query("SELECT value FROM settings WHERE name = $1", {name})[0][0].text;
    });
    return value;
}

// Checks that the blobs belong to this database. With the wrong database, `gc` would delete every
// blob as garbage.
void Storage::match_blobs_to_database() {
    const auto size = blobs_->size_of(marker_key);
    if (!size && database_.query("SELECT 1 FROM contents LIMIT 1").empty()) {
        StagedFile marker(staging());
        marker.write(id_);
        marker.finish();
        blobs_->put(marker_key, marker.path());
        return;
    }
    if (!size || trim(blobs_->read(marker_key, std::min<std::uint64_t>(*size, 64))) != id_) {
        throw Error(Errc::usage, "the database and the stored files belong to different registries")
            .with_note(fmt::format("beside the files, `{}` should hold {}", marker_key, id_))
            .with_hint("give the `--database` and `--blobs` that the registry was made with");
    }
}

void Storage::check_reachable() {
    database_.query("SELECT number FROM migrations LIMIT 1");
    if (!blobs_->size_of(marker_key)) {
        throw Error(Errc::network, "the stored files are gone");
    }
}

}  // namespace khub::registry
