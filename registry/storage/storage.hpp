#pragma once

#include <memory>
#include <string>

#include "storage/blobs.hpp"
#include "storage/database.hpp"
#include "storage/staging.hpp"

namespace khub::registry {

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
