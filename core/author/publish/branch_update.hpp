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

/// Every repository has it, and new branches start from it.
inline constexpr std::string_view main_branch = "main";

/// A branch as it is now. One that does not exist yet has the content of `main`.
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
    /// What to change, given the branch. It is asked again whenever the branch has moved, and must
    /// answer nothing once its changes are there.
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

    /// Adds these to the changes that are made.
    void record(const BranchChanges& changes);
};

/// Makes the changes in as few commits as the hub allows. Consumers never see a part of a build,
/// and a new branch appears only with all its content. Other writers lose nothing.
BranchOutcome update_branch(const HubWriter& writer, const BranchUpdate& update, BranchState state,
                            Reporter& reporter);

/// Throws `Errc::unauthorized` unless the hub accepts the token, and it is one that can write.
void require_write_token(const Hub& hub);

/// Adds the ways on to an `Errc::unauthorized`, and returns any other error as it is.
Error with_ways_to_write(const Error& error, const Hub& hub, const RepoId& repo,
                         bool is_pull_request);

/// Creates the repository, or says what to do if the token may not.
void create_kernel_repo(const HubWriter& writer, bool is_private);

}  // namespace khub
