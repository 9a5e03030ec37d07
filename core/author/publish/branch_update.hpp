#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "hub/hub_writer.hpp"

namespace khub {

/// Every repository has this branch, and new branches start from it.
inline constexpr std::string_view main_branch = "main";

/// A branch's current state. A branch that does not exist yet has the content of `main`.
struct BranchState {
    bool is_new = true;
    std::string commit;
    /// Sorted by path.
    std::vector<RepoFile> files;
    HubRefs refs;

    static BranchState read(const Hub& hub, const RepoId& repo, std::string_view branch);

    [[nodiscard]] const RepoFile* find(std::string_view path) const;
    /// Whether the file is there already, with this content.
    [[nodiscard]] bool holds(const UploadFile& file) const;
};

/// Every file of a commit, sorted by path.
std::vector<RepoFile> list_commit(const Hub& hub, const RepoId& repo, std::string_view commit);

struct BranchChanges {
    std::vector<UploadFile> files;
    Strings deletions;

    [[nodiscard]] bool empty() const { return files.empty() && deletions.empty(); }
};

struct BranchUpdate {
    std::string branch;
    std::string summary;
    bool create_pr = false;
    /// Computes the changes from the branch's state. It is called again whenever the branch has
    /// moved, and must return no changes once its changes have landed.
    std::function<BranchChanges(const BranchState&)> plan;
};

struct BranchOutcome {
    /// A commit that has the changes.
    std::string commit;
    bool changed = false;
    std::optional<std::string> pull_request;
    Strings written;
    Strings deleted;
    std::uint64_t uploaded_bytes = 0;

    /// Sets `changed`, and adds the paths to `written` and `deleted`.
    void record(const BranchChanges& changes);
};

/// Makes the changes in as few commits as the hub allows. Consumers never see a partial build, a
/// new branch appears only with all its content, and other writers' commits are never lost.
BranchOutcome update_branch(const HubWriter& writer, const BranchUpdate& update, BranchState state,
                            Reporter& reporter);

/// Throws `Errc::unauthorized` unless the hub accepts the token and the token can write.
void require_write_token(const Hub& hub);

/// Adds a hint on getting write access to an `Errc::unauthorized`. Other errors are returned
/// unchanged.
Error with_ways_to_write(const Error& error, const Hub& hub, const RepoId& repo,
                         bool is_pull_request);

/// Creates the repository. If the token may not, the error says what to do.
void create_kernel_repo(const HubWriter& writer, bool is_private);

}  // namespace khub
