#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/release.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

/// Bytes that a repository holds. Equal bytes are stored once, but each repository has its own
/// record of them, so knowing a hash gives no access to another repository's file.
struct Content {
    /// `RepoFile::content_id`.
    std::string id;
    std::string sha256;
    /// Git's id of the bytes themselves; empty if they came by LFS.
    std::string git_id;
    std::uint64_t size = 0;
};

/// Content, and the verified file that has its bytes.
struct Arrival {
    Content content;
    fs::path file;
};

std::optional<Content> find_content(Sql& sql, const std::string& repo_id, const std::string& id);

/// Stores the bytes durably, and gives them to the repository.
void store_contents(Storage& storage, const std::string& repo_id,
                    const std::vector<Arrival>& arrivals);

/// Gives a repository the LFS content of another, if that one still has it.
void share_content(Sql& sql, const std::string& from_repo_id, const std::string& to_repo_id,
                   const std::string& sha256);

/// The bytes of a small file; nothing if it is over `limit`, or a mirror has not fetched it.
std::optional<std::string> read_content(Storage& storage, const std::string& repo_id,
                                        const RepoFile& file, std::size_t limit);

}  // namespace khub::registry
