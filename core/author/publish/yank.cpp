#include "author/publish/yank.hpp"

#include <algorithm>

namespace khub {
namespace {

/// How many commits are searched for the last good build.
constexpr std::size_t max_commits_searched = 20;

std::string commit_of_release(const Hub& hub, const Requirement& kernel, const HubRefs& refs) {
    if (kernel.revision) {
        return hub.commit_of(kernel.repo, *kernel.revision).get();
    }
    Strings all;
    Strings allowed;
    for (const HubRef& branch : refs.branches) {
        if (const auto version = version_of_branch(branch.name)) {
            all.push_back(branch.name);
            if (kernel.versions.allows(*version)) {
                allowed.push_back(branch.name);
            }
        }
    }
    if (allowed.size() == 1) {
        return refs.commit_of(allowed.front()).value();
    }
    throw Error(allowed.empty() ? Errc::not_found : Errc::usage,
                fmt::format("`{}` names {} version", kernel.to_string(),
                            allowed.empty() ? "no" : "more than one"))
        .with_note(all.empty() ? "it has no version branch" : "it has " + join(all, ", "))
        .with_hint(
            fmt::format("name one release: `{0}@N` or `{0}@rev:COMMIT`", kernel.repo.to_string()));
}

class Yanker {
public:
    Yanker(const YankRequest& request, const Hub& hub)
        : request_(request), repo_(request.kernel.repo), writer_(hub, repo_) {}

    YankOutcome run(Reporter& reporter) {
        BranchState main = BranchState::read(writer_.hub(), repo_, main_branch);
        outcome_.commit = commit_of_release(writer_.hub(), request_.kernel, main.refs);
        selected_ = select_builds();
        if (request_.use) {
            candidates_ = {writer_.hub().commit_of(repo_, *request_.use).get()};
        } else if (!request_.undo) {
            candidates_ = earlier_commits(main.commit);
        }
        const BranchUpdate update{
            .branch = std::string(advisories_branch),
            .summary = fmt::format("{} {} of {}", request_.undo ? "Restore" : "Yank",
                                   count_of(selected_.size(), "build"), outcome_.commit),
            .create_pr = request_.create_pr,
            .plan = [this](const BranchState& state) { return plan(state); }};
        outcome_.advisories = update_branch(writer_, update, std::move(main), reporter);
        return outcome_;
    }

private:
    const std::vector<Build>& builds_at(const std::string& commit) {
        const auto [entry, is_new] = builds_.try_emplace(commit);
        if (is_new) {
            for (const auto& [variant, files] :
                 files_by_variant(list_commit(writer_.hub(), repo_, commit))) {
                entry->second.push_back(
                    {.variant = variant, .files_hash = files_hash(files), .files = files});
            }
        }
        return entry->second;
    }

    const Build* build_at(const std::string& commit, const std::string& variant) {
        const auto& builds = builds_at(commit);
        const auto found = std::ranges::find(builds, variant, &Build::variant);
        return found != builds.end() ? &*found : nullptr;
    }

    std::vector<Build> select_builds() {
        const Strings patterns = request_.variants.empty() ? Strings{"*"} : request_.variants;
        std::vector<Build> selected;
        Strings unused = patterns;
        Strings names;
        for (const Build& build : builds_at(outcome_.commit)) {
            const auto matches = [&](const std::string& pattern) {
                return glob_match(pattern, build.variant);
            };
            names.push_back(build.variant);
            std::erase_if(unused, matches);
            if (std::ranges::any_of(patterns, matches)) {
                selected.push_back(build);
            }
        }
        if (!unused.empty()) {
            throw Error(Errc::not_found, fmt::format("no build of `{}` matches `{}`",
                                                     request_.kernel.to_string(), unused.front()))
                .with_note(names.empty() ? "it has no builds" : "it has " + join(names, ", "))
                .with_hint("`--variant` takes a whole name, or a pattern such as `'*-cu130-*'`");
        }
        return selected;
    }

    /// The release's earlier commits, newest first, except those that its branch inherited from
    /// `main`.
    [[nodiscard]] Strings earlier_commits(const std::string& main_commit) const {
        const Strings of_main = writer_.history(main_commit);
        const bool on_main = contains(of_main, outcome_.commit);
        Strings commits = writer_.history(outcome_.commit);
        std::erase_if(commits, [&](const std::string& commit) {
            return commit == outcome_.commit || (!on_main && contains(of_main, commit));
        });
        commits.resize(std::min(commits.size(), max_commits_searched));
        return commits;
    }

    /// A build that was published in several commits has no metadata until the last commit.
    bool is_partial(const Build& build) {
        const auto has_metadata = [](const Build* each) {
            return each != nullptr && std::ranges::find(each->files, metadata_file,
                                                        &RepoFile::path) != each->files.end();
        };
        return !has_metadata(&build) && has_metadata(build_at(outcome_.commit, build.variant));
    }

    bool is_good(const std::string& commit, const std::string& variant,
                 const Advisories& advisories) {
        const Build* build = build_at(commit, variant);
        return build != nullptr && !is_partial(*build) &&
               advisories.find(commit, *build) == nullptr;
    }

    std::optional<std::string> last_good(const std::string& variant, const Advisories& advisories) {
        for (const std::string& commit : candidates_) {
            if (is_good(commit, variant, advisories)) {
                return commit;
            }
        }
        if (request_.use) {
            throw Error(Errc::usage,
                        fmt::format("`--use {}` has no good build {}", *request_.use, variant))
                .with_note(build_at(candidates_.front(), variant) != nullptr
                               ? "its build is yanked too, or has the same files"
                               : "it has no such variant");
        }
        return std::nullopt;
    }

    void add_yanks(Advisories& advisories) {
        outcome_.yanks.clear();
        for (const Build& build : selected_) {
            Yank yank{outcome_.commit, build.variant, build.files_hash, request_.reason, {}};
            auto& yanks = advisories.yanks;
            const Yank* earlier = advisories.find(outcome_.commit, build);
            Yank& entry = earlier != nullptr
                              ? yanks[static_cast<std::size_t>(earlier - yanks.data())]
                              : yanks.emplace_back(yank);
            entry.reason = request_.reason;
            entry.use = last_good(build.variant, advisories);
            outcome_.yanks.push_back(entry);
            // Earlier yanks may recommend the build that is now yanked.
            for (Yank& other : yanks) {
                if (other.variant == build.variant && other.use &&
                    !is_good(*other.use, other.variant, advisories)) {
                    other.use = entry.use;
                }
            }
        }
    }

    void remove_yanks(Advisories& advisories) {
        for (const Build& build : selected_) {
            while (const Yank* found = advisories.find(outcome_.commit, build)) {
                const Yank yank = *found;
                std::erase(advisories.yanks, yank);
                if (std::ranges::count(outcome_.yanks, yank) == 0) {
                    outcome_.yanks.push_back(yank);
                }
            }
        }
    }

    BranchChanges plan(const BranchState& state) {
        const auto text = writer_.hub()
                              .read_file(repo_, state.commit, advisories_file, max_advisories_bytes)
                              .get();
        const Advisories before = text ? Advisories::parse(*text, advisories_file) : Advisories{};
        Advisories after = before;
        request_.undo ? remove_yanks(after) : add_yanks(after);
        if (after == before) {
            return {};
        }
        std::string new_text = after.to_text();
        // Check that clients can parse the new file, since a bad file would block every install.
        Advisories::parse(new_text, advisories_file);
        return {{UploadFile::from_bytes(std::string(advisories_file), std::move(new_text))}, {}};
    }

    const YankRequest& request_;
    RepoId repo_;
    HubWriter writer_;
    std::map<std::string, std::vector<Build>> builds_;
    std::vector<Build> selected_;
    /// The commits that may be recommended, best first.
    Strings candidates_;
    YankOutcome outcome_;
};

}  // namespace

YankOutcome yank_builds(const YankRequest& request, const Hub& hub, Reporter& reporter) {
    try {
        require_write_token(hub);
        return Yanker(request, hub).run(reporter);
    } catch (const Error& error) {
        throw with_ways_to_write(error, hub, request.kernel.repo, request.create_pr);
    }
}

}  // namespace khub
