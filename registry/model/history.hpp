#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/cache.hpp"
#include "model/repos.hpp"
#include "model/tree.hpp"

namespace khub::registry {

struct Commit {
    std::string id;
    /// Empty for the first, and for a mirrored one.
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

/// Reads commits, which never change and are removed only with their repository: a lock may pin
/// one that no branch leads to.
class History {
public:
    /// `revision` is a ref, a commit's id or the start of one. nullptr when it is none of these.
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

}  // namespace khub::registry
