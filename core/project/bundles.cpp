#include "project/bundles.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.hpp"
#include "install/fetch.hpp"
#include "install/releases/yanks.hpp"
#include "project/lock_builder.hpp"
#include "project/lock_files.hpp"
#include "project/locked_builds.hpp"
#include "store/bundle.hpp"

namespace khub {
namespace {

std::vector<LockedBuild> choose_builds(Services& services, const Lock& lock, bool all_variants) {
    if (all_variants) {
        return all_builds(services, lock);
    }
    const bool for_fleet = services.settings().options().targets.empty() && !lock.targets.empty();
    return builds_for(services, lock,
                      for_fleet ? Fleet(services, lock.targets).machines()
                                : name_destinations(services, find_destinations(services)));
}

/// One for each of the lock's kernels.
std::vector<Advisories> gather_advisories(Services& services, const Project& project,
                                          const Lock& lock) {
    const bool offline = services.settings().offline().has_value();
    if (offline) {
        services.reporter().note(
            "Offline, so the bundle has only the yanks that the cache has seen");
    }
    std::vector<Advisories> all(lock.kernels.size());
    parallel_for(all.size(), locking_threads, [&](std::size_t index) {
        const RepoId& repo = lock.kernels[index].release.repo;
        const auto hub_name = project.hub_of(lock, lock.kernels[index]);
        all[index] = offline ? cached_advisories(services.store(hub_name), repo)
                             : fetch_advisories(services, repo, hub_name);
    });
    return all;
}

void warn_if_yanked(Reporter& reporter, const Advisories& advisories, const Receipt& receipt) {
    if (const Yank* yank = advisories.find(receipt.commit, receipt.build)) {
        reporter.warning(fmt::format("`{}` ({}) is {}", receipt.repo.to_string(),
                                     receipt.build.variant, yank->describe(receipt.repo)));
    }
}

/// The project around an import, which says where each kernel is kept and what it must hash to.
class Recipient {
public:
    Recipient(Services& services, const Lock& bundled)
        : services_(services), bundled_(bundled), project_(Project::find(services)) {
        if (project_) {
            lock_ = project_->read_lock();
            kernels_lock_ = project_->read_kernels_lock();
        }
    }

    [[nodiscard]] const Store& store_for(const RepoId& repo) const {
        for (const LockedKernel& kernel : bundled_.kernels) {
            if (project_ && kernel.release.repo == repo) {
                return services_.store(project_->hub_of(bundled_, kernel));
            }
        }
        return services_.store();
    }

    /// What a build must be: as the project's lock has it, which the bundle's may not contradict.
    [[nodiscard]] Build expectation(const Release& release, const std::string& variant) const {
        if (kernels_lock_) {
            kernels_lock_->require_hashes_of(release);
        }
        Build expected = *release.find_build(variant);
        for (const LockedKernel& kernel : lock_ ? lock_->kernels : no_kernels_) {
            const Release& own = kernel.release;
            if (!own.repo.same_as(release.repo) || own.commit != release.commit) {
                continue;
            }
            // Offline, `kernels` loads the best folder that it finds under a commit.
            const Build* build = own.find_build(variant);
            if (build == nullptr) {
                throw Error(
                    Errc::integrity,
                    fmt::format("the bundle has a build of `{}`, {}, that the project's lock "
                                "does not have at that commit",
                                own.to_string(), variant))
                    .with_hint("make the bundle again from this lock");
            }
            require_expected_hashes(own, *build, expected);
            expected.signer = build->signer.empty() ? expected.signer : build->signer;
        }
        return expected;
    }

    [[nodiscard]] BuildUse use() const {
        const bool is_pinned =
            project_ && (lock_ ? pin_changes(*lock_, bundled_).empty() : adopts());
        return is_pinned ? BuildUse{BuildUse::Kind::project, project_->lock_path()} : BuildUse();
    }

    /// Gives the bundle's lock to a project that has none; true if it did.
    [[nodiscard]] bool settle_lock() const {
        if (project_ && adopts()) {
            save_lock(*project_, bundled_);
            return true;
        }
        if (project_ && (!lock_ || !pin_changes(*lock_, bundled_).empty())) {
            services_.reporter().warning(
                fmt::format("the bundle was made from another lock than that of `{}`, so a sync "
                            "may lack builds",
                            project_->folder().string()));
        }
        return false;
    }

private:
    [[nodiscard]] bool adopts() const {
        if (lock_ || !bundled_.differences_from(project_->file()).empty()) {
            return false;
        }
        const std::vector<PinChange> changes = changes_on_disk(*project_, bundled_);
        return std::none_of(changes.begin(), changes.end(),
                            [](const PinChange& change) { return change.before.has_value(); });
    }

    Services& services_;
    const Lock& bundled_;
    std::optional<Project> project_;
    std::optional<Lock> lock_;
    std::optional<KernelsLock> kernels_lock_;
    std::vector<LockedKernel> no_kernels_;
};

/// Clears away what killed imports left, unless another is at work.
std::optional<FileLock> claim_scratch(const fs::path& folder) {
    const fs::path lock = folder.native() + ".lock";
    if (const auto alone = FileLock::acquire(lock, {})) {
        std::error_code not_ours;
        for (const std::string& name : list_folder(folder)) {
            fs::remove_all(folder / name, not_ours);
        }
    }
    make_folders(folder);
    return FileLock::acquire(lock, std::chrono::minutes(1), FileLock::Mode::shared);
}

Staging stage(const Store& store, const UnpackedBundle& bundle, const BundledBuild& build) {
    Staging staging(store, build.key);
    for (const BundledFile& bundled : build.files) {
        staging.add_copy(bundled.file, bundle.path_of(bundled));
    }
    return staging;
}

/// Yanks are only added: an old bundle must not make the site forget newer ones.
Advisories merged(Advisories known, const Advisories& bundled) {
    for (const Yank& yank : bundled.yanks) {
        if (std::find(known.yanks.begin(), known.yanks.end(), yank) == known.yanks.end()) {
            known.yanks.push_back(yank);
        }
    }
    return known;
}

}  // namespace

std::vector<Receipt> create_bundle(Services& services, const Project& project,
                                   const fs::path& destination, const BundleOptions& options) {
    if (is_folder(destination)) {
        throw Error(Errc::usage, fmt::format("`{}` is a folder", destination.string()))
            .with_hint("name the file to write, as in `-o kernels.tar.zst`");
    }
    const Lock lock = current_lock(services, project, options.mode);
    const std::vector<LockedBuild> builds = choose_builds(services, lock, options.all_variants);
    const std::vector<Advisories> advisories = gather_advisories(services, project, lock);
    std::vector<Receipt> receipts = fetch_locked(services, project, lock, builds);

    BundleContents contents;
    contents.lock = lock.to_text();
    for (std::size_t index = 0; index < advisories.size(); ++index) {
        contents.advisories[lock.kernels[index].release.repo] = advisories[index].to_text();
    }
    for (std::size_t index = 0; index < builds.size(); ++index) {
        const LockedKernel& kernel = *builds[index].kernel;
        const Receipt& receipt = receipts[index];
        warn_if_yanked(services.reporter(),
                       advisories.at(static_cast<std::size_t>(&kernel - lock.kernels.data())),
                       receipt);
        BundledBuild& build = contents.builds.emplace_back();
        build.key = {kernel.release.repo, receipt.commit, receipt.build.variant};
        build.folder = services.store(project.hub_of(lock, kernel)).build_folder(build.key);
        for (std::size_t file = 0; file < receipt.build.files.size(); ++file) {
            build.files.push_back({receipt.build.files[file], receipt.stored.at(file).sha256});
        }
    }
    write_bundle(destination, std::move(contents));
    std::sort(receipts.begin(), receipts.end(),
              [](const Receipt& left, const Receipt& right) { return left.key() < right.key(); });
    return receipts;
}

ImportedBundle import_bundle(Services& services, const fs::path& archive) {
    if (!path_exists(archive) || is_folder(archive)) {
        throw Error(Errc::usage, fmt::format("there is no file `{}`", archive.string()));
    }
    // In the cache, since the system's temporary folder is often small or in memory.
    const fs::path scratch = services.store().root() / bundle_scratch_folder;
    const std::optional<FileLock> in_use = claim_scratch(scratch);
    const UnpackedBundle bundle(archive, scratch);
    std::map<RepoId, Advisories> advisories;
    for (const auto& [repo, text] : bundle.contents().advisories) {
        advisories[repo] = Advisories::parse(
            text, fmt::format("the advisories of `{}` in {}", repo.to_string(), archive.string()));
    }

    const Recipient recipient(services, bundle.lock());
    const std::vector<BundledBuild>& builds = bundle.contents().builds;
    std::vector<Staging> stagings;
    std::vector<Build> verified;
    for (const BundledBuild& build : builds) {
        const Release& release = bundle.release_of(build);
        const Build expected = recipient.expectation(release, build.key.variant);
        const Store& store = recipient.store_for(release.repo);
        // The bundle vouches only for itself, so it never replaces other bytes under one commit.
        if (const auto present = store.find(build.key)) {
            require_expected_hashes(release, present->build, expected);
        }
        stagings.push_back(stage(store, bundle, build));
        verified.push_back(verify_staged(services, release, expected, stagings.back().finish()));
    }

    ImportedBundle imported;
    const BuildUse use = recipient.use();
    for (std::size_t index = 0; index < builds.size(); ++index) {
        const BuildKey& key = builds[index].key;
        const Release& release = bundle.release_of(builds[index]);
        const Store& store = recipient.store_for(key.repo);
        store.add_use(key, use);
        imported.builds.push_back(stagings[index].commit(release, verified[index], ""));
        // An offline `install` finds a build by its ref. Moving one is left to a sync.
        if (!is_commit_id(release.revision) && !store.ref(key.repo, release.revision)) {
            store.set_ref(key.repo, release.revision, key.commit);
        }
        warn_if_yanked(services.reporter(), advisories[key.repo], imported.builds.back());
    }
    for (const auto& [repo, bundled] : advisories) {
        const Store& store = recipient.store_for(repo);
        keep_advisories(store, repo, merged(cached_advisories(store, repo), bundled));
    }
    imported.wrote_lock = recipient.settle_lock();
    return imported;
}

}  // namespace khub
