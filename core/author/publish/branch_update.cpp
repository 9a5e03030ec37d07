#include "author/publish/branch_update.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <thread>

#include "author/publish/commit_parts.hpp"
#include "base/encoding.hpp"
#include "hub/lfs_upload.hpp"

namespace khub {
namespace {

/// The limit on retries. In each round, at least one of the competing writers succeeds.
constexpr int max_rounds = 32;

std::string staging_prefix(std::string_view branch) {
    return fmt::format("khub-staging-{}-", percent_encode(branch));
}

void wait_before_round(int round) {
    // The jitter keeps writers that collided from colliding again.
    const std::int64_t jitter = parse_integer(random_hex(1), 16).value_or(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(jitter * std::min(round, 8) / 2));
}

/// Commits on a ref that nobody else writes to, and returns its head; nothing if the ref is gone.
std::optional<std::string> commit_in_private(const HubWriter& writer, const std::string& ref,
                                             std::string head, std::span<CommitRequest> commits) {
    for (CommitRequest& request : commits) {
        request.branch = ref;
        request.parent = head;
        request.create_pr = false;
        if (const auto commit = writer.commit(request)) {
            head = commit->id;
            continue;
        }
        // If the head has moved, an earlier attempt made this commit and its response was lost.
        try {
            head = writer.hub().commit_of(writer.repo(), ref).get();
        } catch (const Error& error) {
            error.rethrow_unless(Errc::not_found);
        }
        if (head == request.parent) {
            return std::nullopt;
        }
    }
    return head;
}

struct StagedCommits {
    std::string branch;
    std::string head;
};

/// Commits on a staging branch that clients ignore. Returns nothing if another publisher removed
/// the branch.
std::optional<StagedCommits> stage_commits(const HubWriter& writer, CommitParts& parts) {
    const CommitRequest& first = parts.commits.front();
    const std::string staging = staging_prefix(first.branch) + random_hex(4);
    // If the branch exists, an earlier attempt created it and its response was lost.
    static_cast<void>(writer.create_branch(staging, first.parent));
    const auto head = commit_in_private(writer, staging, first.parent, parts.commits);
    return head ? std::optional(StagedCommits{staging, *head}) : std::nullopt;
}

/// Stages the commits, then creates the branch at the last of them. A branch created first would be
/// the newest version but have no builds until the commits arrived, or for ever if publishing
/// failed.
std::optional<HubCommit> commit_as_new_branch(const HubWriter& writer, CommitParts parts) {
    const CommitRequest& first = parts.commits.front();
    const std::string branch = first.branch;
    const auto create_at = [&](const std::string& commit) {
        return writer.create_branch(branch, commit) ? std::optional(HubCommit{commit, {}})
                                                    : std::nullopt;
    };
    if (first.files.empty() && first.deletions.empty()) {
        return create_at(first.parent);
    }
    const auto staged = stage_commits(writer, parts);
    auto made = staged ? create_at(staged->head) : std::nullopt;
    if (staged && !made) {
        writer.delete_branch(staged->branch);
    }
    return made;
}

void delete_staging_branches(const HubWriter& writer, std::string_view branch,
                             std::string_view spared = {}) {
    for (const HubRef& ref : writer.hub().refs(writer.repo()).get().branches) {
        if (ref.name.starts_with(staging_prefix(branch)) && ref.name != spared) {
            writer.delete_branch(ref.name);
        }
    }
}

/// Also removes the branches of killed publishers. A publisher that is still running finds its
/// staging branch gone, and starts again from the real branch.
void remove_staging_branches(const HubWriter& writer, std::string_view branch, Reporter& reporter) {
    try {
        delete_staging_branches(writer, branch);
    } catch (const Error& error) {
        reporter.warning("a staging branch is left for the next publish: " + error.message());
    }
}

/// Moves an existing branch over all the commits in one step.
///
/// A hub moves a branch without checking its head, which could lose a concurrent commit. To prevent
/// that, publishers delete every staging branch that they see before they write, and the move
/// refers to the staging branch by name, so it fails once that branch is gone.
std::optional<HubCommit> commit_by_moving(const HubWriter& writer, CommitParts parts) {
    const std::string branch = parts.commits.front().branch;
    const std::string parent = parts.commits.front().parent;
    const auto staged = stage_commits(writer, parts);
    if (!staged) {
        return std::nullopt;
    }
    delete_staging_branches(writer, branch, staged->branch);
    if (writer.hub().refs(writer.repo()).get().commit_of(branch) != parent ||
        !writer.move_branch(branch, staged->branch)) {
        writer.delete_branch(staged->branch);
        return std::nullopt;
    }
    return HubCommit{.id = staged->head, .pull_request = {}};
}

bool has_staging_branches(const HubRefs& refs, std::string_view branch) {
    return std::ranges::any_of(refs.branches, [&](const HubRef& ref) {
        return ref.name.starts_with(staging_prefix(branch));
    });
}

bool has_changes_of(const HubWriter& writer, const std::string& commit,
                    const CommitRequest& request) {
    const BranchState state{false, commit, list_commit(writer.hub(), writer.repo(), commit), {}};
    return std::ranges::all_of(
               request.files, [&](const PlacedFile& placed) { return state.holds(placed.file); }) &&
           std::ranges::none_of(request.deletions,
                                [&](const std::string& path) { return state.find(path); });
}

/// If the response is lost, looks for a new pull request with this content before retrying.
std::optional<HubCommit> open_pull_request(const HubWriter& writer, const CommitRequest& request) {
    const HttpOptions& options = writer.hub().client().options();
    const auto earlier = writer.pull_requests();
    for (int failures = 0;; ++failures) {
        try {
            auto commit = writer.commit(request);
            if (commit && !commit->pull_request) {
                commit->pull_request = writer.pull_requests()[commit->id];
            }
            return commit;
        } catch (const Error& error) {
            error.rethrow_unless(Errc::network);
            std::this_thread::sleep_for(options.first_backoff * (1 << std::min(failures, 8)));
            for (const auto& [commit, address] : writer.pull_requests()) {
                if (!earlier.contains(commit) && has_changes_of(writer, commit, request)) {
                    return HubCommit{.id = commit, .pull_request = address};
                }
            }
            if (failures >= options.retries) {
                throw;
            }
        }
    }
}

CommitRequest upload_changes(const HubWriter& writer, const BranchUpdate& update,
                             const BranchState& state, BranchChanges changes,
                             BranchOutcome& outcome, Reporter& reporter) {
    const std::string existing_branch = state.is_new ? std::string(main_branch) : update.branch;
    CommitRequest request{
        .branch = update.branch,
        .parent = state.commit,
        .summary = update.summary,
        .files = writer.preupload(existing_branch, std::move(changes.files), update.create_pr),
        .deletions = std::move(changes.deletions),
        .create_pr = update.create_pr,
    };
    outcome.uploaded_bytes += upload_large_files(
        writer, request.files, update.create_pr ? std::nullopt : std::optional(existing_branch),
        reporter);
    for (const auto& [file, large] : request.files) {
        outcome.uploaded_bytes += large ? 0 : file.size();
    }
    return request;
}

std::optional<HubCommit> commit_as_pull_request(const HubWriter& writer, CommitParts parts) {
    auto made = open_pull_request(writer, parts.commits.front());
    if (!made || parts.commits.size() == 1) {
        return made;
    }
    const std::string address = made->pull_request.value_or("");
    try {
        const auto head = commit_in_private(writer, "refs/pr/" + split(address, '/').back(),
                                            made->id, std::span(parts.commits).subspan(1));
        if (!head) {
            throw Error(Errc::failure, "the pull request takes no further commits");
        }
        made->id = *head;
    } catch (const Error& error) {
        throw error.with_note(
            fmt::format("the pull request {} is incomplete; close it, and publish again", address));
    }
    return made;
}

/// Makes the commits one by one; each holds whole builds. `made` counts those known to have landed.
std::optional<HubCommit> commit_in_turn(const HubWriter& writer, CommitParts parts,
                                        std::size_t& made) {
    std::optional<HubCommit> last;
    for (CommitRequest& request : parts.commits) {
        request.parent = last ? last->id : request.parent;
        try {
            last = writer.commit(request);
        } catch (const Error& error) {
            // The commit may have landed despite the error. If the branch moved, planning again
            // will tell.
            if (error.code() == Errc::network &&
                writer.hub().refs(writer.repo()).get().commit_of(request.branch) !=
                    request.parent) {
                return std::nullopt;
            }
            throw made == 0 ? error
                            : error.with_note(
                                  "some builds were published, each of them whole; "
                                  "the same command publishes the rest");
        }
        if (!last) {
            break;
        }
        ++made;
    }
    return last;
}

}  // namespace

std::vector<RepoFile> list_commit(const Hub& hub, const RepoId& repo, std::string_view commit) {
    std::vector<RepoFile> files = hub.tree(repo, commit, "", true).get().files;
    std::ranges::sort(files, {}, &RepoFile::path);
    return files;
}

BranchState BranchState::read(const Hub& hub, const RepoId& repo, std::string_view branch) {
    BranchState state;
    state.refs = hub.refs(repo).get();
    const auto& branches = state.refs.branches;
    auto head = std::ranges::find(branches, branch, &HubRef::name);
    state.is_new = head == branches.end();
    if (state.is_new) {
        head = std::ranges::find(branches, main_branch, &HubRef::name);
    }
    if (head == branches.end()) {
        throw Error(Errc::not_found, fmt::format("`{}` has no branch `{}` to start `{}` from",
                                                 repo.to_string(), main_branch, branch));
    }
    state.commit = head->commit;
    state.files = list_commit(hub, repo, state.commit);
    return state;
}

const RepoFile* BranchState::find(std::string_view path) const {
    const auto found = std::ranges::lower_bound(files, path, {}, &RepoFile::path);
    return found != files.end() && found->path == path ? &*found : nullptr;
}

bool BranchState::holds(const UploadFile& file) const {
    const RepoFile* listed = find(file.path());
    return listed != nullptr && file.is_same_as(*listed);
}

void BranchOutcome::record(const BranchChanges& changes) {
    changed = true;
    std::set<std::string> known(written.begin(), written.end());
    known.insert(deleted.begin(), deleted.end());
    std::ranges::copy_if(changes.deletions, std::back_inserter(deleted),
                         [&](const std::string& path) { return !known.contains(path); });
    for (const UploadFile& file : changes.files) {
        if (!known.contains(file.path())) {
            written.push_back(file.path());
        }
    }
}

BranchOutcome update_branch(const HubWriter& writer, const BranchUpdate& update, BranchState state,
                            Reporter& reporter) {
    BranchOutcome outcome;
    std::size_t commits_made = 0;
    for (int round = 1; round <= max_rounds; ++round) {
        const auto remove_leftovers = [&] {
            if (!update.create_pr && has_staging_branches(state.refs, update.branch)) {
                remove_staging_branches(writer, update.branch, reporter);
            }
        };
        BranchChanges changes = update.plan(state);
        if (changes.empty() && !state.is_new) {
            remove_leftovers();
            outcome.commit = state.commit;
            return outcome;
        }
        if (commits_made == 0) {
            outcome = {.uploaded_bytes = outcome.uploaded_bytes};
        }
        outcome.record(changes);
        CommitParts parts = split_commit(
            upload_changes(writer, update, state, std::move(changes), outcome, reporter),
            state.files);
        const bool is_staged = !update.create_pr && (state.is_new || parts.splits_a_build);
        std::optional<HubCommit> commit;
        if (update.create_pr) {
            commit = commit_as_pull_request(writer, std::move(parts));
        } else if (state.is_new) {
            commit = commit_as_new_branch(writer, std::move(parts));
        } else if (is_staged) {
            commit = commit_by_moving(writer, std::move(parts));
        } else {
            remove_leftovers();
            commit = commit_in_turn(writer, std::move(parts), commits_made);
        }
        if (commit) {
            if (is_staged) {
                remove_staging_branches(writer, update.branch, reporter);
            }
            outcome.commit = commit->id;
            outcome.pull_request = commit->pull_request;
            return outcome;
        }
        reporter.detail(fmt::format("`{}` has moved; reading it again", update.branch));
        wait_before_round(round);
        state = BranchState::read(writer.hub(), writer.repo(), update.branch);
    }
    throw Error(Errc::failure, fmt::format("the branch `{}` of `{}` keeps moving", update.branch,
                                           writer.repo().to_string()))
        .with_hint("run the command again; large files will not be sent again");
}

namespace {

std::string login_hint(const Hub& hub) {
    return fmt::format(
        "store a token that may write: `khub auth login --hub {}`, or set KHUB_TOKEN",
        shell_quote(hub.endpoint()));
}

bool is_read_only(const HubAccount& account) {
    const Value* auth = account.document.find("auth");
    const Value* token = auth != nullptr ? auth->find("accessToken") : nullptr;
    return token != nullptr && token->optional_string("role") == "read";
}

}  // namespace

void require_write_token(const Hub& hub) {
    if (!hub.has_token()) {
        throw Error(Errc::unauthorized, fmt::format("writing to {} needs a token", hub.endpoint()))
            .with_hint(login_hint(hub));
    }
    // The OIDC exchange has already validated the token, which has no account to look up.
    if (hub.token().kind() == TokenKind::oidc) {
        return;
    }
    if (const HubAccount account = hub.whoami().get(); is_read_only(account)) {
        throw Error(Errc::unauthorized,
                    fmt::format("the token of `{}` may only read {}", account.name, hub.endpoint()))
            .with_hint(login_hint(hub));
    }
}

Error with_ways_to_write(const Error& error, const Hub& hub, const RepoId& repo,
                         bool is_pull_request) {
    if (error.code() != Errc::unauthorized || !error.hint().empty()) {
        return error;
    }
    return error.with_hint(
        fmt::format("use a token that may write to `{}` (`khub auth login --hub {}`){}",
                    repo.owner(), shell_quote(hub.endpoint()),
                    is_pull_request ? "" : ", or propose the change with `--create-pr`"));
}

void create_kernel_repo(const HubWriter& writer, bool is_private) {
    try {
        writer.create_repo(is_private);
    } catch (const Error& error) {
        if (error.code() != Errc::unauthorized || !error.hint().empty()) {
            throw;
        }
        throw error
            .with_note(fmt::format("the token may not create kernel repositories in `{}`",
                                   writer.repo().owner()))
            .with_note("nothing was uploaded")
            .with_hint(
                "use a namespace that is yours (`khub auth whoami`, then `--repo-id OWNER/NAME`); "
                "on huggingface.co, ask kernels-community for the approval that kernel publishers "
                "need; or host the kernel yourself with `khub serve DIR` and `--hub URL`");
    }
}

}  // namespace khub
