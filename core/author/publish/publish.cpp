#include "author/publish/publish.hpp"

#include <algorithm>

#include "author/publish/release_files.hpp"
#include "base/process.hpp"
#include "store/store.hpp"

namespace khub {
namespace {

RepoId choose_repo(const PublishOptions& options, const LocalRelease& release) {
    if (options.repo_id) {
        if (RepoId::is_valid_part(*options.repo_id)) {
            throw Error(Errc::invalid_input, fmt::format("`{}` names no owner", *options.repo_id))
                .with_hint(fmt::format("write `--repo-id OWNER/{}`, with your user or organization",
                                       *options.repo_id));
        }
        return RepoId::parse(*options.repo_id);
    }
    if (release.source && release.source->manifest.repo) {
        return *release.source->manifest.repo;
    }
    throw Error(Errc::usage, "no repository is named to publish to")
        .with_hint(
            "pass `--repo-id OWNER/NAME`, or set `repo-id` under `[general.hub]` in build.toml");
}

std::string choose_branch(const PublishOptions& options, const LocalRelease& release) {
    const auto from_manifest = release.source ? release.source->manifest.branch : std::nullopt;
    std::string branch = options.branch.value_or(
        from_manifest.value_or(branch_of_version(release.version().value_or(1))));
    require_valid_revision(branch);
    if (is_commit_id(branch) || branch.starts_with("refs/")) {
        throw Error(Errc::usage, fmt::format("`{}` cannot be the name of a branch", branch));
    }
    return branch;
}

/// A repository's name in the form that `kernels` accepts in metadata.
std::string kernel_name_of(const RepoId& repo) {
    return to_lower(replace_all(replace_all(repo.name(), "_", "-"), ".", "-"));
}

PublishedRelease published_at(const Hub& hub, const RepoId& repo, int version,
                              const std::string& commit, const std::vector<RepoFile>& files) {
    PublishedRelease release;
    release.version = version;
    for (const auto& [variant, its_files] : files_by_variant(files)) {
        for (const RepoFile& file : its_files) {
            release.files[variant].push_back(file.path);
        }
    }
    release.read = [hub, repo, commit](const std::string& variant, const std::string& path) {
        const std::string full = fmt::format("build/{}/{}", variant, path);
        auto bytes = hub.read_file(repo, commit, full, max_response_bytes).get();
        if (!bytes) {
            throw Error(Errc::network,
                        fmt::format("the hub lists `{}`, but does not have it", full));
        }
        return std::move(*bytes);
    };
    return release;
}

class Publisher {
public:
    Publisher(const PublishOptions& options, const Hub& hub, Services& services, Reporter& reporter)
        : options_(options),
          hub_(hub),
          services_(services),
          reporter_(reporter),
          release_(LocalRelease::read(options.folder, reporter)),
          repo_(choose_repo(options, release_)),
          branch_(choose_branch(options, release_)),
          card_(find_card(release_, repo_, reporter)) {
        if (options.key) {
            key_ = PrivateKey::load(*options.key, get_nonempty_variable(key_password_variable));
        }
    }

    Publication run() {
        GateReport report =
            check_builds(release_.builds, release_.source_or_null(), services_, options_.strict);
        measured_ = report.measured;
        check_local_signatures(report, release_, key_.has_value());
        check_destination(report);
        try {
            survey_hub(report);
        } catch (const Error&) {
            // Report the builds' problems even if the hub fails.
            report.enforce(reporter_);
            throw;
        }
        report.enforce(reporter_);

        const int version = release_.version().value_or(version_of_branch(branch_).value_or(1));
        const DefaultLabels defaults{release_.name().value_or(kernel_name_of(repo_)), version};
        files_ = ReleaseFiles::collect(release_, options_.folder, defaults, report, key_);
        if (card_ && branch_ == main_branch) {
            files_.card = UploadFile::from_bytes("README.md", *std::exchange(card_, std::nullopt));
        }
        files_.keep_published_signatures(hub_, repo_, state_, reporter_);

        Publication result{repo_, branch_, {}, key_ ? key_->public_key().signer() : "", {}, {}};
        for (const VariantFiles& variant : files_.variants) {
            result.variants.push_back(variant.variant);
        }
        try {
            options_.dry_run ? foresee(result) : write(result);
        } catch (const Error& error) {
            throw with_ways_to_write(error, hub_, repo_, options_.create_pr);
        }
        return result;
    }

private:
    /// Installs refuse a signed build on another version's branch, and may refuse it in a
    /// repository of another name.
    void check_destination(GateReport& report) const {
        using Severity = GateProblem::Severity;
        const bool is_signed =
            key_ || std::ranges::any_of(release_.builds.builds, [](const auto& build) {
                return build.signature.has_value();
            });
        if (to_lower(repo_.owner()) == local_owner) {
            reporter_.warning(fmt::format(
                "`{}` is also the id that an install from a folder gets, so users would mix the "
                "two up; choose an owner with `--repo-id OWNER/{}`",
                repo_.to_string(), repo_.name()));
        }
        const auto stated = release_.version();
        if (const auto named = version_of_branch(branch_); named && stated && named != stated) {
            report.add({is_signed ? Severity::error : Severity::warning, "version", "",
                        fmt::format("the builds are version {}, but go to the branch `{}`", *stated,
                                    branch_)});
        }
        if (const auto name = release_.name();
            is_signed && name &&
            to_lower(python_name(*name)) != to_lower(python_name(repo_.name()))) {
            report.add({Severity::warning, "name", "",
                        fmt::format("the signed name `{}` is not that of `{}`, so installs that "
                                    "require a signer will refuse it",
                                    *name, repo_.to_string())});
        }
    }

    /// Compares the release with the hub, and writes nothing there.
    void survey_hub(GateReport& report) {
        if (!options_.dry_run || hub_.has_token()) {
            require_write_token(hub_);
        }
        if (const auto info = hub_.find_repo(repo_).get()) {
            if (options_.is_private && info->document.optional_bool("private") == false) {
                throw Error(Errc::publish_check,
                            fmt::format("`{}` exists and is public", repo_.to_string()))
                    .with_hint("make it private on the hub first, or leave out `--private`");
            }
            repo_exists_ = true;
            state_ = BranchState::read(hub_, repo_, branch_);
            compare(report, state_);
        }
        if (options_.create_pr && state_.is_new) {
            throw Error(
                Errc::not_found,
                fmt::format("a pull request needs the branch `{}` of `{}`, which is missing",
                            branch_, repo_.to_string()))
                .with_hint("ask the repository's owner to create it");
        }
        for (const std::string& error :
             card_ ? HubWriter(hub_, repo_).card_errors(*card_) : Strings{}) {
            report.add({GateProblem::Severity::error, "card", "", "CARD.md: " + error});
        }
    }

    void compare(GateReport& report, const BranchState& state) {
        compared_commit_ = state.commit;
        const auto version = version_of_branch(branch_);
        std::optional<PublishedRelease> current;
        if (!state.is_new) {
            current = published_at(hub_, repo_, version.value_or(0), state.commit, state.files);
        }
        const std::vector<int> versions = state.refs.versions();
        const auto lower = std::ranges::upper_bound(versions, version.value_or(0), std::greater());
        std::optional<PublishedRelease> previous;
        if (lower != versions.end()) {
            const std::string commit = state.refs.commit_of(branch_of_version(*lower)).value();
            previous = published_at(hub_, repo_, *lower, commit, list_commit(hub_, repo_, commit));
        }
        if (version) {
            compare_with_published(report, release_.builds, release_.source_or_null(), *version,
                                   current ? &*current : nullptr, previous ? &*previous : nullptr);
        }
        if (!options_.allow_narrowing) {
            check_narrowing(report, release_.builds, release_.source_or_null(), services_,
                            current ? &*current : nullptr, previous ? &*previous : nullptr);
        }
    }

    BranchChanges plan_release(const BranchState& state) {
        BranchChanges changes = files_.changes_to(state);
        // If another publisher changed the branch meanwhile, compare against the new content too.
        if (!options_.create_pr && !state.is_new && state.commit != compared_commit_ &&
            !changes.empty()) {
            GateReport report{.strict = options_.strict, .problems = {}, .measured = measured_};
            compare(report, state);
            Reporter already_warned;
            report.enforce(already_warned);
        }
        return changes;
    }

    [[nodiscard]] BranchChanges plan_card(const BranchState& state) const {
        UploadFile readme = UploadFile::from_bytes("README.md", *card_);
        return state.holds(readme) ? BranchChanges{} : BranchChanges{{std::move(readme)}, {}};
    }

    [[nodiscard]] BranchState read_main() const {
        return repo_exists_ ? BranchState::read(hub_, repo_, main_branch) : BranchState{};
    }

    void foresee(Publication& result) const {
        if (const BranchChanges changes = files_.changes_to(state_);
            !changes.empty() || state_.is_new) {
            result.release.record(changes);
        }
        if (const auto changes = card_ ? plan_card(read_main()) : BranchChanges{};
            !changes.empty()) {
            result.card.record(changes);
        }
    }

    void write(Publication& result) {
        const HubWriter writer(hub_, repo_);
        if (!repo_exists_) {
            create_kernel_repo(writer, options_.is_private);
            repo_exists_ = true;
            state_ = BranchState::read(hub_, repo_, branch_);
        }
        const BranchUpdate release{
            .branch = branch_,
            .summary =
                fmt::format("Publish {} to {}", count_of(files_.variants.size(), "build"), branch_),
            .create_pr = options_.create_pr,
            .plan = [this](const BranchState& state) { return plan_release(state); }};
        result.release = update_branch(writer, release, state_, reporter_);
        try {
            if (result.release.changed) {
                files_.read_back(hub_, repo_, result.release.commit);
            }
            if (card_) {
                const BranchUpdate card{
                    .branch = std::string(main_branch),
                    .summary = "Update the card",
                    .create_pr = options_.create_pr,
                    .plan = [this](const BranchState& state) { return plan_card(state); }};
                result.card = update_branch(writer, card, read_main(), reporter_);
            }
        } catch (const Error& error) {
            throw error.with_note(
                fmt::format("the builds were committed, as {}", result.release.commit));
        }
    }

    const PublishOptions& options_;
    const Hub& hub_;
    Services& services_;
    Reporter& reporter_;
    LocalRelease release_;
    RepoId repo_;
    std::string branch_;
    std::optional<std::string> card_;
    std::optional<PrivateKey> key_;
    bool repo_exists_ = false;
    BranchState state_;
    std::string compared_commit_;
    std::map<std::string, MeasuredBuild> measured_;
    ReleaseFiles files_;
};

}  // namespace

Publication publish(const PublishOptions& options, const Hub& hub, Services& services,
                    Reporter& reporter) {
    return Publisher(options, hub, services, reporter).run();
}

}  // namespace khub
