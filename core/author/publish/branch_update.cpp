#include "author/publish/branch_update.hpp"

#include <algorithm>
#include <thread>

#include "base/encoding.hpp"
#include "hub/lfs_upload.hpp"

namespace khub {
namespace {

/// Each round lets at least one of the competing writers through.
constexpr int max_rounds = 32;

std::string staging_prefix(std::string_view branch) {
    return fmt::format("khub-staging-{}-", percent_encode(branch));
}

void wait_before_round(int round) {
    // The random part keeps writers that collided from doing so again.
    const std::int64_t jitter = parse_integer(random_hex(1), 16).value_or(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(jitter * std::min(round, 8) / 2));
}

/// Commits on a branch that no client looks at, and creates the real one at that commit. Created
/// first, it would be the newest version, with no builds, until the commit came; or for good.
std::optional<HubCommit> commit_as_new_branch(const HubWriter& writer, CommitRequest request) {
    const std::string branch = request.branch;
    HubCommit made{.id = request.parent, .pull_request = {}};
    if (!request.files.empty() || !request.deletions.empty()) {
        request.branch = staging_prefix(branch) + random_hex(4);
        // If it exists, a try whose answer was lost made it.
        static_cast<void>(writer.create_branch(request.branch, request.parent));
        if (const auto commit = writer.commit(request)) {
            made = *commit;
        } else {
            // Nobody else writes there, so a head that has moved is this commit.
            const auto head = writer.hub().refs(writer.repo()).get().commit_of(request.branch);
            if (!head || *head == request.parent) {
                return std::nullopt;
            }
            made.id = *head;
        }
    }
    return writer.create_branch(branch, made.id) ? std::optional(made) : std::nullopt;
}

/// Also removes what killed publishers left. One that is still at work finds its branch gone,
/// and starts again from the real one.
void remove_staging_branches(const HubWriter& writer, std::string_view branch, Reporter& reporter) {
    try {
        for (const HubRef& ref : writer.hub().refs(writer.repo()).get().branches) {
            if (ref.name.starts_with(staging_prefix(branch))) {
                writer.delete_branch(ref.name);
            }
        }
    } catch (const Error& error) {
        reporter.warning("a staging branch is left for the next publish: " + error.message());
    }
}

bool has_staging_branches(const HubRefs& refs, std::string_view branch) {
    return std::ranges::any_of(refs.branches, [&](const HubRef& ref) {
        return ref.name.starts_with(staging_prefix(branch));
    });
}

/// A pull request whose answer was lost is found by its content, among those that are new.
std::optional<HubCommit> open_pull_request(const HubWriter& writer, const BranchUpdate& update,
                                           const CommitRequest& request) {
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
                if (!earlier.contains(commit) &&
                    update
                        .plan({false, commit, list_commit(writer.hub(), writer.repo(), commit), {}})
                        .empty()) {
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

std::optional<HubCommit> land(const HubWriter& writer, const BranchUpdate& update,
                              const BranchState& state, CommitRequest request) {
    if (update.create_pr) {
        return open_pull_request(writer, update, request);
    }
    if (state.is_new) {
        return commit_as_new_branch(writer, std::move(request));
    }
    try {
        return writer.commit(request);
    } catch (const Error& error) {
        // If the branch has moved, the next plan shows whether this commit moved it.
        if (error.code() != Errc::network ||
            writer.hub().refs(writer.repo()).get().commit_of(update.branch) == state.commit) {
            throw;
        }
        return std::nullopt;
    }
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
    deleted = changes.deletions;
    written.clear();
    for (const UploadFile& file : changes.files) {
        written.push_back(file.path());
    }
}

BranchOutcome update_branch(const HubWriter& writer, const BranchUpdate& update, BranchState state,
                            Reporter& reporter) {
    BranchOutcome outcome;
    for (int round = 1; round <= max_rounds; ++round) {
        if (!state.is_new && !update.create_pr && has_staging_branches(state.refs, update.branch)) {
            remove_staging_branches(writer, update.branch, reporter);
        }
        BranchChanges changes = update.plan(state);
        if (changes.empty() && !state.is_new) {
            outcome.commit = state.commit;
            return outcome;
        }
        outcome.record(changes);
        CommitRequest request =
            upload_changes(writer, update, state, std::move(changes), outcome, reporter);
        if (const auto commit = land(writer, update, state, std::move(request))) {
            if (state.is_new) {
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
