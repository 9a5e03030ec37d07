#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/history.hpp"

namespace khub::registry {

/// One step of a commit.
struct Change {
    enum class Kind { write, delete_file, delete_folder };

    Kind kind = Kind::write;
    /// Only the path matters for a deletion.
    RepoFile file;
};

struct Proposal {
    /// The branch or pull request to add to.
    std::string revision;
    std::string title;
    std::string message;
    /// The commit that the author expects at the head, as a full or abbreviated id.
    std::optional<std::string> parent;
    /// Leaves the branch alone, and opens a pull request against it.
    bool as_pull_request = false;
    std::vector<Change> changes;
};

struct Committed {
    std::string commit;
    std::optional<std::int64_t> pull_request;
};

struct PullRequest {
    std::int64_t number = 0;
    std::string title;
    std::string description;
    std::string author;
    /// The full name of the branch that it is to be merged into.
    std::string branch;
    std::string base_commit;
    /// `open`, `closed` or `merged`.
    std::string status;
    Timestamp created_at = 0;

    [[nodiscard]] std::string ref() const {
        return std::string(pull_request_prefix) + std::to_string(number);
    }
};

/// Newest first.
std::vector<PullRequest> list_pull_requests(Sql& sql, const std::string& repo_id);
/// Throws a 404.
PullRequest load_pull_request(Sql& sql, const std::string& repo_id, std::int64_t number);

/// Changes a local repository's history, and writes the audit log. It lives within one
/// `Database::write`, so what it reads cannot be stale. It throws a `Refusal` for an invalid
/// change.
class Editor {
public:
    Editor(Sql& sql, History& history, Actor actor, const std::string& repo_id);

    /// Creates a branch or tag, given by its full name, at `revision` or else at a new empty
    /// commit.
    void create_ref(const std::string& ref, const std::optional<std::string>& revision,
                    bool overwrite = false);
    void remove_ref(const std::string& ref);

    /// A proposal that changes no file leaves the branch as it is.
    Committed commit(const Proposal& proposal);

    std::int64_t open_pull_request(const std::string& branch, const std::string& base_commit,
                                   const std::string& title, const std::string& description);
    /// Applies the pull request to its branch in one commit. Throws a 409 if both changed the same
    /// file.
    void merge_pull_request(std::int64_t number);
    void set_pull_request_status(std::int64_t number, const std::string& status);

    void record(std::string_view action, std::string_view detail);

private:
    void require_uploaded(const std::vector<Change>& changes);
    std::string add_commit(const Snapshot& parent, const Tree& tree, const std::string& title,
                           const std::string& message);

    Sql& sql_;
    History& history_;
    Actor actor_;
    Repo repo_;
};

}  // namespace khub::registry
