#include "runtime/locate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "format/lock.hpp"
#include "select/name_rules.hpp"
#include "select/obstacles.hpp"
#include "select/ranking.hpp"
#include "source/cached_releases.hpp"
#include "store/installed.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

class Locator {
public:
    Locator(const RuntimeContext& context, const LocateRequest& request)
        : context_(context), request_(request), machine_(make_machine(std::nullopt)) {}

    LocatedBuild locate() {
        const Spec& spec = request_.spec;
        if (spec.is_folder) {
            return from_folder(spec.name);
        }
        const Requirement wanted{context_.catalog.resolve_name(spec.name), spec.versions,
                                 spec.revision};
        std::optional<LocatedBuild> found = from_lock(wanted);
        found = found ? found : from_link(wanted);
        found = found ? found : from_cache(wanted);
        if (found) {
            return *found;
        }
        throw refusal_.value_or(
            Error(Errc::not_found, fmt::format("`{}` is not installed", wanted.to_string()))
                .with_note("the cache is " + context_.settings.cache().value)
                .with_hint("run `khub install " + shell_quote(wanted.to_string()) + "`"));
    }

private:
    [[nodiscard]] Machine make_machine(const std::optional<std::string>& suggested) const {
        const Target* accelerator = first_accelerator(request_.targets);
        const std::string backend = context_.settings.options().backend.value_or(suggested.value_or(
            accelerator != nullptr ? accelerator->kind() : std::string(host_kind)));
        Machine machine = machine_of(context_.backends.require(backend).kind(), request_.targets,
                                     this_platform());
        for (Target& device : machine.devices) {
            device.set("tvm_ffi", request_.tvm_ffi.to_string());
        }
        return machine;
    }

    /// The builds that can be called here, the best first. For none, it records why.
    std::vector<Build> rank(const std::string& title, std::vector<Build> builds) {
        std::erase_if(builds, [](const Build& build) {
            const auto name = VariantName::parse(build.variant);
            return !name || name->framework != Framework::tvm_ffi || !name->is_compiled();
        });
        const auto candidates = rank_builds(builds, machine_, plugin_judge(context_.backends));
        std::vector<Build> usable;
        for (const Candidate& candidate : candidates) {
            if (candidate.usable()) {
                usable.push_back(*std::ranges::find(builds, candidate.variant, &Build::variant));
            }
        }
        if (usable.empty() && !refusal_) {
            refusal_ =
                Error(Errc::no_matching_build, fmt::format("`{}` has no tvm-ffi build here for {}",
                                                           title, machine_.to_string()))
                    .with_notes(candidates.empty()
                                    ? Strings{"its other builds need Python"}
                                    : summarize_obstacles(candidates, machine_).lines);
        }
        return usable;
    }

    [[nodiscard]] LocatedBuild located(std::optional<RepoId> repo, Build build,
                                       const fs::path& folder) const {
        return {std::move(repo), std::move(build), fs::absolute(folder).lexically_normal(),
                machine_, request_.python};
    }

    /// Nothing if the store lacks it. `expected` has hashes where a lock pins them.
    [[nodiscard]] std::optional<LocatedBuild> from_store(const Store& store, const Release& release,
                                                         const Build& expected) const {
        const BuildKey key{release.repo, release.commit, expected.variant};
        const std::optional<Receipt> receipt = store.find(key);
        if (!receipt) {
            return std::nullopt;
        }
        Strings faults;
        for (const Damage& damage : store.check(*receipt)) {
            faults.push_back(damage.to_string());
        }
        for (const auto hash : {&Build::files_hash, &Build::metadata_sha256}) {
            if (!(expected.*hash).empty() && expected.*hash != receipt->build.*hash) {
                add_unique(faults, "it is not the build that the lock pins");
            }
        }
        if (!faults.empty()) {
            throw Error(Errc::integrity, fmt::format("`{}` ({}) cannot be used",
                                                     release.to_string(), expected.variant))
                .with_notes(faults)
                .with_hint("install it again, or run `khub sync`");
        }
        require_not_denied(key, receipt->build);
        return located(release.repo, receipt->build, store.build_folder(key));
    }

    void require_not_denied(const BuildKey& key, const Build& build) const {
        TrustPolicy(context_.settings.trust_options())
            .require_not_denied(key.repo, key.commit, build);
    }

    LocatedBuild from_folder(const fs::path& folder) {
        const LocalBuilds local = require_local_builds(folder);
        std::vector<Build> builds;
        for (const LocalBuild& one : local.builds) {
            builds.push_back({one.variant, one.metadata ? one.metadata->needs : BuildNeeds()});
        }
        for (const Build& best : rank(folder.string(), builds)) {
            const auto one = std::ranges::find(local.builds, best.variant, &LocalBuild::variant);
            return located(std::nullopt, best, one->folder);
        }
        throw Error(*refusal_);
    }

    [[nodiscard]] const LockedKernel* find_pin(const Lock& lock, const Requirement& wanted) const {
        const LockedKernel* pin = lock.kernel_for(request_.spec.name);
        const auto allowed = [&wanted](const Release& release) {
            return satisfies({release.repo, release.version, release.revision, release.commit},
                             wanted);
        };
        if (pin != nullptr && allowed(pin->release)) {
            return pin;
        }
        for (const LockedKernel& kernel : lock.kernels) {
            if (kernel.release.repo.same_as(wanted.repo)) {
                if (allowed(kernel.release)) {
                    return &kernel;
                }
                pin = &kernel;
            }
        }
        if (pin != nullptr) {
            throw Error(Errc::not_found,
                        fmt::format("`{}` was asked for, but {} pins `{}`", wanted.to_string(),
                                    lock_file_name, pin->release.to_string()));
        }
        return nullptr;
    }

    std::optional<LocatedBuild> from_lock(const Requirement& wanted) {
        const Settings& settings = context_.settings;
        const bool in_project = settings.project() && !request_.must_be_locked;
        const fs::path path =
            (in_project ? settings.project()->folder : settings.working_folder()) / lock_file_name;
        const auto text = request_.must_be_locked ? read_file(path) : read_file_if_exists(path);
        const Lock lock = text ? Lock::parse(*text, path.native()) : Lock();
        const LockedKernel* pin = find_pin(lock, wanted);
        if (pin == nullptr && request_.must_be_locked) {
            throw Error(Errc::not_found,
                        fmt::format("`{}` is not in `{}`", wanted.to_string(), path.string()));
        }
        if (pin == nullptr) {
            return std::nullopt;
        }
        const Release& release = pin->release;
        const auto link = find_link_of(wanted.repo);
        if (link && link->build.commit == release.commit) {
            follow_backend_of(*link);
        }
        for (const Build& build : rank(release.to_string(), release.builds)) {
            for (const fs::path& root : settings.cache_roots()) {
                if (auto found = from_store(Store(root, silent_), release, build)) {
                    return found;
                }
            }
            if (link && link->build.commit == release.commit &&
                link->build.variant == build.variant) {
                return from_linked(*link, build);
            }
        }
        throw refusal_.value_or(
            Error(Errc::not_found, fmt::format("the locked `{}` is not installed for {}",
                                               release.to_string(), machine_.to_string()))
                .with_hint("run `khub sync`"));
    }

    [[nodiscard]] std::optional<Link> find_link_of(const RepoId& repo) const {
        return request_.python != nullptr ? link_named(*request_.python, request_.spec.name, repo)
                                          : std::nullopt;
    }

    /// Whoever installed it chose its backend, perhaps the CPU beside a GPU.
    void follow_backend_of(const Link& link) {
        const auto name = VariantName::parse(link.build.variant);
        if (!request_.targets_are_named && name && context_.backends.find(name->backend)) {
            machine_ = make_machine(name->backend);
        }
    }

    [[nodiscard]] LocatedBuild from_linked(const Link& link, const Build& build) {
        const LinkedBuild& linked = link.build;
        if (link.mode == LinkMode::copy) {
            require_not_denied({linked.repo, linked.commit, linked.variant}, build);
            return located(linked.repo, build, folder_of(link));
        }
        const Release release{linked.repo, linked.version, linked.revision, linked.commit};
        if (auto found = from_store(store_of(linked, silent_), release, build)) {
            return *found;
        }
        throw Error(Errc::not_found, fmt::format("the files of `{}` are gone from `{}`",
                                                 release.to_string(), linked.folder.string()))
            .with_hint("install it again");
    }

    std::optional<LocatedBuild> from_link(const Requirement& wanted) {
        const auto link = find_link_of(wanted.repo);
        if (!link || !satisfies(link->build, wanted)) {
            return std::nullopt;
        }
        Build build{link->build.variant};
        const fs::path metadata = folder_of(*link) / metadata_file;
        if (const auto text = read_file_if_exists(metadata, max_metadata_bytes)) {
            build.needs = Metadata::parse(*text, metadata.native()).needs;
        }
        const Machine before = machine_;
        follow_backend_of(*link);
        if (rank(link->build.repo.to_string(), {build}).empty()) {
            machine_ = before;
            return std::nullopt;
        }
        return from_linked(*link, build);
    }

    std::optional<LocatedBuild> from_cache(Requirement wanted) {
        if (wanted.repo.owner() == local_owner && !wanted.revision) {
            wanted.revision = local_owner;
        }
        const Store store(context_.settings.cache_root_for(context_.settings.hub()), silent_);
        for (const Release& release : cached_releases(store, wanted, std::nullopt)) {
            for (const Build& build : rank(release.to_string(), release.builds)) {
                if (auto found = from_store(store, release, build)) {
                    return found;
                }
            }
        }
        return std::nullopt;
    }

    const RuntimeContext& context_;
    const LocateRequest& request_;
    Machine machine_;
    Reporter silent_;
    std::optional<Error> refusal_;
};

}  // namespace

LocatedBuild locate_build(const RuntimeContext& context, const LocateRequest& request) {
    return Locator(context, request).locate();
}

}  // namespace khub
