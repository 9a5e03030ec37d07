#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file_lock.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "storage/blobs.hpp"
#include "storage/database.hpp"

namespace khub::registry {

/// This process's folder for bytes that are still arriving. Making one clears away those of
/// processes that were killed.
class StagingFolder {
public:
    explicit StagingFolder(const fs::path& parent);
    StagingFolder(const StagingFolder&) = delete;
    StagingFolder& operator=(const StagingFolder&) = delete;
    ~StagingFolder();

    [[nodiscard]] const fs::path& path() const { return path_; }

private:
    fs::path path_;
    std::optional<FileLock> in_use_;
};

/// A file that is hashed as it is written, and removed on destruction.
class StagedFile {
public:
    explicit StagedFile(const fs::path& folder);
    StagedFile(StagedFile&& other) noexcept;
    StagedFile& operator=(StagedFile&&) = delete;
    ~StagedFile();

    void write(std::string_view bytes);
    /// Ends the writing, and frees the descriptor.
    void finish();

    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    /// Known after `finish`.
    [[nodiscard]] const std::string& sha256() const { return sha256_; }
    /// Reads the file again, since git's hash begins with the size.
    [[nodiscard]] std::string compute_git_id(HashKind kind = HashKind::sha1) const;

private:
    fs::path path_;
    File file_;
    std::optional<Hasher> hasher_;
    std::uint64_t size_ = 0;
    std::string sha256_;
};

struct StorageOptions {
    /// Holds whatever the two below do not put elsewhere, and uploads while they arrive.
    fs::path folder;
    /// `postgresql://...`, or empty for SQLite.
    std::string database;
    /// `s3://...`, or empty for files.
    std::string blobs;
};

/// All of a registry's state, opened and migrated.
class Storage {
public:
    enum class IfAbsent { create, fail };

    Storage(const StorageOptions& options, IfAbsent if_absent);

    [[nodiscard]] Database& database() { return database_; }
    [[nodiscard]] BlobStore& blobs() { return *blobs_; }
    [[nodiscard]] const fs::path& staging() const { return staging_.path(); }
    /// Tells this storage from every other, and so from its copies.
    [[nodiscard]] const std::string& id() const { return id_; }

    /// The value of a setting, which is `initial` unless it has one already.
    std::string setting(std::string_view name, const std::string& initial);
    /// Throws unless the database and the blobs answer.
    void check_reachable();

private:
    void match_blobs_to_database();

    Database database_;
    std::unique_ptr<BlobStore> blobs_;
    StagingFolder staging_;
    std::string id_;
};

}  // namespace khub::registry
