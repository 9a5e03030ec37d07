#include "project/bundles.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "base/parallel.hpp"
#include "project/lock_files.hpp"
#include "project/lock_plan.hpp"
#include "project/locking.hpp"
#include "select/refusal.hpp"
#include "source/hub_source.hpp"
#include "source/kept_facts.hpp"
#include "source/local_sources.hpp"
#include "source/verification.hpp"
#include "store/bundle.hpp"

namespace khub {
namespace {

constexpr std::size_t kernels_at_once = 32;
/// A member of a repository's advisories in a bundle. It is false if no hub vouched for the owner.
constexpr std::string_view publisher_member = "trusted-publisher";

/// The builds that `sync` would take on the project's machines, fetched and checked as it does.
std::vector<FetchedBuild> fetch_for_machines(LockPlanner& planning) {
    const Plan plan = planning.require_plan_for_machines();
    std::vector<FetchedBuild> builds;
    for (const std::size_t index : plan.all_taken()) {
        const Choice& choice = plan.choices[index];
        builds.push_back({planning.planner.source(choice.source).store(), choice.build().finding});
    }
    return builds;
}

/// For each of the lock's repositories: its yanks, and whether its hub vouches for its owner.
std::map<RepoId, std::string> gather_advisories(Services& services, const Project& project,
                                                const Lock& lock) {
    const bool offline = services.settings().offline().has_value();
    if (offline) {
        services.reporter().note(
            "Offline, so the bundle has only the yanks that the cache has seen");
    }
    const auto hubs = project.hubs_of(lock);
    Strings texts(lock.kernels.size());
    parallel_for(texts.size(), kernels_at_once, [&](std::size_t index) {
        const RepoId& repo = lock.kernels[index].release.repo;
        HubSource& hub = *services.hub_source(hubs[index]);
        const Advisories advisories =
            offline ? cached_advisories(hub.store(), repo) : hub.request_advisories(repo).get();
        texts[index] = advisories.to_text();
        if (!cached_publisher_mark(hub.store(), repo)) {
            texts[index] = to_pretty_json(
                parse_json(texts[index], advisories_file).set(publisher_member, false));
        }
    });
    std::map<RepoId, std::string> by_repo;
    for (std::size_t index = 0; index < texts.size(); ++index) {
        by_repo[lock.kernels[index].release.repo] = texts[index];
    }
    return by_repo;
}

/// The project, if any, that a bundle is imported into. It decides each kernel's store and expected
/// hashes.
class Recipient {
public:
    Recipient(Services& services, const Lock& bundled)
        : services_(services), bundled_(bundled), project_(Project::find(services)) {
        if (project_) {
            lock_ = project_->read_lock();
            kernels_lock_ = project_->read_kernels_lock();
            const auto hubs = project_->hubs_of(bundled);
            for (std::size_t index = 0; index < hubs.size(); ++index) {
                hubs_.emplace(bundled.kernels[index].release.repo, hubs[index]);
            }
        }
    }

    [[nodiscard]] const Store& store_for(const RepoId& repo) const {
        const auto hub = hubs_.find(repo);
        return services_.hub_source(hub != hubs_.end() ? hub->second : std::nullopt)->store();
    }

    /// The expected hashes and signer of a bundled build. Throws if the bundle contradicts the
    /// project's lock.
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
            // Refuse an extra variant: offline, `kernels` loads the best folder that it finds under
            // a commit, locked or not.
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

    /// Saves the bundle's lock in a project that has no lock. Returns whether it did.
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
        return std::ranges::none_of(
            changes, [](const PinChange& change) { return change.before.has_value(); });
    }

    Services& services_;
    const Lock& bundled_;
    std::optional<Project> project_;
    std::optional<Lock> lock_;
    std::optional<KernelsLock> kernels_lock_;
    std::vector<LockedKernel> no_kernels_;
    std::map<RepoId, std::optional<std::string>> hubs_;
};

/// Takes a shared lock on the scratch folder. If no other import is running, first removes what
/// killed imports left there.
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

/// For each locked release, the other repository ids under which it was requested.
std::map<std::string, std::vector<RepoId>> other_ids(Services& services, const Lock& lock) {
    std::map<std::string, std::vector<RepoId>> ids;
    for (const LockedRequest& locked : lock.requests) {
        ids[locked.kernel].push_back(requirement_of(services, locked.request).repo);
    }
    for (const LockedKernel& kernel : lock.kernels) {
        std::vector<RepoId>& own = ids[kernel.release.to_string()];
        for (const std::string& spec : kernel.redirected_from) {
            own.push_back(RepoId::parse(Spec::parse(spec).name));
        }
        std::erase_if(own, [&](const RepoId& id) { return id.same_as(kernel.release.repo); });
    }
    return ids;
}

}  // namespace

std::vector<Receipt> create_bundle(Services& services, const Project& project,
                                   const fs::path& destination, const BundleOptions& options) {
    if (is_folder(destination)) {
        throw Error(Errc::usage, fmt::format("`{}` is a folder", destination.string()))
            .with_hint("name the file to write, as in `-o kernels.tar.zst`");
    }
    const Lock lock = current_lock(services, project, options.mode);
    // The bundle is written from the store, so fetch even builds that the environment has copies
    // of.
    LockPlanner planning(services, project, lock,
                         options.all_variants ? std::vector<Destination>()
                                              : project_destinations(services, lock, Effort::fetch),
                         {.no_link = true});
    std::map<BuildKey, Store> builds;
    for (const auto& [store, found] :
         options.all_variants ? planning.fetch_everything() : fetch_for_machines(planning)) {
        builds.emplace(BuildKey{found->release.repo, found->release.commit, found->build.variant},
                       store);
    }
    BundleContents contents{lock.to_text(), gather_advisories(services, project, lock)};
    std::vector<Receipt> receipts;
    for (const auto& [key, store] : builds) {
        const Receipt& receipt = receipts.emplace_back(store.find(key).value());
        warn_of_known_yank(store, {key.repo, receipt.version, receipt.revision, key.commit},
                           receipt.build);
        BundledBuild& build =
            contents.builds.emplace_back(BundledBuild{key, {}, store.build_folder(key)});
        for (std::size_t file = 0; file < receipt.build.files.size(); ++file) {
            build.files.push_back({receipt.build.files[file], receipt.stored.at(file).sha256});
        }
    }
    write_bundle(destination, std::move(contents));
    return receipts;
}

ImportedBundle import_bundle(Services& services, const fs::path& archive) {
    if (!path_exists(archive) || is_folder(archive)) {
        throw Error(Errc::usage, fmt::format("there is no file `{}`", archive.string()));
    }
    // Unpack in the cache, since the system's temporary folder is often small or in memory.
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
    auto asked_as = other_ids(services, bundle.lock());
    std::vector<Staging> stagings;
    std::vector<Build> verified;
    for (const BundledBuild& build : builds) {
        const Release& release = bundle.release_of(build);
        const Build expected = recipient.expectation(release, build.key.variant);
        const Store& store = recipient.store_for(release.repo);
        // Nothing outside the bundle vouches for it, so it must not replace a stored build of the
        // same commit with different bytes.
        if (const auto present = store.find(build.key)) {
            require_expected_hashes(release, present->build, expected);
        }
        Staging& staging = stagings.emplace_back(store, build.key);
        BundleSource(bundle, store).supply(release, expected, std::nullopt, staging);
        const Verifier verifier{services.trust(), services.reporter(), release, expected,
                                asked_as[release.to_string()]};
        verified.push_back(verifier.check_staged(staging.finish()));
    }

    for (const auto& [repo, bundled] : advisories) {
        const Store& store = recipient.store_for(repo);
        keep_advisories(store, repo, bundled, "");
        // A bundle can mark a publisher as untrusted, but never as trusted.
        const Value document = parse_json(bundle.contents().advisories.at(repo), advisories_file);
        if (const Value* mark = document.find(publisher_member);
            mark != nullptr && !mark->as_bool()) {
            keep_publisher_mark(store, repo, false);
        }
    }
    ImportedBundle imported;
    const BuildUse use = recipient.use();
    for (std::size_t index = 0; index < builds.size(); ++index) {
        const BuildKey& key = builds[index].key;
        const Release& release = bundle.release_of(builds[index]);
        const Store& store = recipient.store_for(key.repo);
        store.add_use(key, use);
        imported.builds.push_back(stagings[index].commit(release, verified[index], ""));
        // An offline `install` finds a build by its ref, so create a missing ref. Only a sync moves
        // an existing ref.
        if (!is_commit_id(release.revision) && !store.ref(key.repo, release.revision)) {
            store.set_ref(key.repo, release.revision, key.commit);
        }
        warn_of_known_yank(store, release, verified[index]);
    }
    imported.wrote_lock = recipient.settle_lock();
    return imported;
}

}  // namespace khub
