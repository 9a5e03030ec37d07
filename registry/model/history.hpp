#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/cache.hpp"
#include "format/release.hpp"
#include "model/repos.hpp"
#include "model/tree.hpp"
#include "storage/storage.hpp"

namespace khub::registry {

struct Commit {
    std::string id;
    /// Empty for a root commit and for a mirrored commit.
    std::string parent;
    std::string title;
    std::string message;
    std::string author;
    Timestamp created_at = 0;
};

/// A commit and its files.
struct Snapshot {
    Commit commit;
    Tree tree;
};

/// Reads commits. They never change, and are removed only with their repository, because a lock may
/// pin a commit that no branch leads to.
class History {
public:
    /// `revision` is a ref, or a full or abbreviated commit id. Returns nullptr if it matches
    /// nothing.
    std::shared_ptr<const Snapshot> find(Sql& sql, const Repo& repo, std::string_view revision);
    /// Throws `RevisionNotFound`.
    std::shared_ptr<const Snapshot> at(Sql& sql, const Repo& repo, std::string_view revision);

private:
    std::shared_ptr<const Snapshot> find_commit(Sql& sql, const Repo& repo, const std::string& id);

    Cache<Snapshot> cache_{std::size_t{48} << 20};
};

[[noreturn]] void refuse_unknown_revision(const Repo& repo, std::string_view revision);

/// `head` and its ancestors, newest first.
std::vector<Commit> list_commits(Sql& sql, const std::string& repo_id, const std::string& head,
                                 std::size_t skip, std::size_t count);

/// Stores a commit and its tree, and returns its id. An empty id and time are filled in.
std::string insert_commit(Sql& sql, const std::string& repo_id, Commit commit, const Tree& tree);

/// Bytes that a repository holds. Equal bytes are stored once, but each repository has its own
/// record of them, so knowing a hash gives no access to another repository's file.
struct Content {
    /// `RepoFile::content_id`.
    std::string id;
    std::string sha256;
    /// Git's blob id of the bytes; empty if they were uploaded through LFS.
    std::string git_id;
    std::uint64_t size = 0;
};

/// Content, and the verified file that has its bytes.
struct Arrival {
    Content content;
    fs::path file;
};

std::optional<Content> find_content(Sql& sql, const std::string& repo_id, const std::string& id);

/// Stores the bytes durably, and records that the repository holds them.
void store_contents(Storage& storage, const std::string& repo_id,
                    const std::vector<Arrival>& arrivals);

/// Records another repository's LFS content for `to_repo_id` too, if the source still has it.
void share_content(Sql& sql, const std::string& from_repo_id, const std::string& to_repo_id,
                   const std::string& sha256);

/// The bytes of a small file; nothing if it is over `limit`, or a mirror has not fetched it.
std::optional<std::string> read_content(Storage& storage, const std::string& repo_id,
                                        const RepoFile& file, std::size_t limit);

}  // namespace khub::registry
