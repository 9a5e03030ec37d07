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

/// This process's folder for files that are still being written. The constructor removes the
/// folders of killed processes.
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
    /// Reads the file again, because git's hash starts with the size, which is unknown while
    /// writing.
    [[nodiscard]] std::string compute_git_id(HashKind kind = HashKind::sha1) const;

private:
    fs::path path_;
    File file_;
    std::optional<Hasher> hasher_;
    std::uint64_t size_ = 0;
    std::string sha256_;
};

struct StorageOptions {
    /// Holds uploads in progress, and also the database and the blobs unless the URLs below are
    /// set.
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
    /// A random id that distinguishes this storage from all others, including its copies.
    [[nodiscard]] const std::string& id() const { return id_; }

    /// Returns a setting's value, first storing `initial` if the setting has no value yet.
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
