#include "project/pin_planner.hpp"

#include <algorithm>

#include "project/locking.hpp"
#include "source/hub_source.hpp"
#include "source/local_sources.hpp"
#include "source/verification.hpp"

namespace khub {
namespace {

/// The version that the builds' metadata states, for a release not reached through a `vN` branch.
std::optional<int> stated_version(const KnownRelease& known) {
    for (const auto& [variant, documents] : known.documents) {
        if (documents.metadata && documents.defect.empty()) {
            if (const auto version = Metadata::parse(*documents.metadata, metadata_file).version) {
                return version;
            }
        }
    }
    return std::nullopt;
}

/// Counts as remote, because `kernels.lock` has too little detail and the hub is asked for the
/// rest.
class KernelsLockSource : public LockSource {
public:
    using LockSource::LockSource;
    [[nodiscard]] bool is_remote() const override { return true; }
};

}  // namespace

PinPlanner::PinPlanner(Services& services, const std::vector<Destination>& destinations,
                       const Lock* previous, const KernelsLock* kernels_lock,
                       BuildCheckOptions options)
    : services_(services),
      planner_(make_planner(services, destinations, std::move(options))),
      has_destinations_(!destinations.empty()),
      previous_(previous),
      kernels_lock_(kernels_lock) {
    if (previous != nullptr) {
        index_.emplace(*previous);
    }
    planner_.request.detail = Detail::everything;
    planner_.request.one_commit_per_release = true;
}

bool PinPlanner::is_from_kernels_lock(const Choice& choice) {
    return choice.listing->is_pin && !choice.known->documents.empty();
}

void PinPlanner::want(const ProjectDependency& dependency, std::vector<std::size_t> machines) {
    const Requirement requirement = requirement_of(services_, dependency);
    requests_[requirement.to_string()] = dependency;
    const std::shared_ptr<HubSource> hub = services_.hub_source(dependency.hub);
    std::vector<SourceId> sources;
    if (previous_ != nullptr) {
        const auto find = [this](const Requirement& asked) {
            const LockedKernel* kernel = previous_pin(asked);
            return kernel != nullptr ? std::optional(KnownRelease{kernel->release}) : std::nullopt;
        };
        sources.push_back(planner_.add(std::make_shared<LockSource>(
            "old lock for " + hub->id(), hub->store(), hub.get(), find, false)));
    }
    if (kernels_lock_ != nullptr) {
        const auto find = [this, hub](const Requirement& asked) {
            return kernels_lock_pin(asked, *hub);
        };
        // Another tool wrote these pins, so they move only if they do not fit a target.
        sources.push_back(planner_.add(std::make_shared<KernelsLockSource>(
            "kernels.lock for " + hub->id(), hub->store(), hub.get(), find, !has_destinations_)));
    }
    sources.push_back(planner_.add(hub));
    for (const SourceId& source : sources) {
        planner_.request.dependency_sources[source] = sources;
    }
    if (dependency.tag_range) {
        sources.pop_back();  // Drop the hub: only a pin can satisfy a tag range.
    }
    machines.insert(machines.begin(), any_machine);
    planner_.request.kernels.push_back({requirement, sources, std::move(machines)});
}

Plan PinPlanner::plan(bool all_or_nothing) {
    planner_.request.all_or_nothing = all_or_nothing;
    find_replacements();
    Plan plan = planner_.plan();
    // A commit's content cannot change, so the hub's hashes must match those in both locks.
    for (const Choice& choice : plan.choices) {
        if (!choice.known || choice.known->documents.empty()) {
            continue;
        }
        const Release& found = choice.release();
        if (kernels_lock_ != nullptr) {
            kernels_lock_->require_hashes_of(found);
        }
        for (const LockedKernel* kernel :
             index_ ? index_->kernels_of(found.repo) : std::vector<const LockedKernel*>()) {
            for (const Build& build : kernel->release.builds) {
                if (const Build* other = found.find_build(build.variant);
                    other != nullptr && kernel->release.commit == found.commit) {
                    require_expected_hashes(kernel->release, build, *other);
                }
            }
        }
    }
    return plan;
}

/// If the project pins a kernel by revision, makes that commit also satisfy other kernels'
/// dependencies on the version that its metadata states.
void PinPlanner::find_replacements() {
    PlanRequest& request = planner_.request;
    const bool all_stay = std::ranges::all_of(request.kernels, [this](const WantedKernel& wanted) {
        return previous_pin(wanted.requirement) != nullptr;
    });
    std::vector<Requirement> pinned;
    std::vector<WantedKernel> to_read;
    for (const WantedKernel& wanted : request.kernels) {
        const Requirement& requirement = wanted.requirement;
        if (!requirement.revision || version_of_branch(*requirement.revision)) {
            continue;
        }
        const LockedKernel* kept = previous_pin(requirement);
        for (const std::string& spec : kept != nullptr ? kept->redirected_from : Strings()) {
            request.replacements[spec] = requirement;
        }
        // Read the version for new pins, and for kept pins that a new dependency might need. If the
        // lock already has a separate pin by version, leave the two apart.
        if (kept == nullptr || (!all_stay && kept->redirected_from.empty() &&
                                index_->kernels_of(requirement.repo).size() == 1)) {
            pinned.push_back(requirement);
            to_read.push_back({kept != nullptr
                                   ? Requirement{kept->release.repo, {}, kept->release.commit}
                                   : requirement,
                               {wanted.sources.back()},
                               {any_machine}});
        }
    }
    if (pinned.empty() || services_.settings().offline()) {
        return;
    }
    const PlanRequest whole = request;
    request.kernels = std::move(to_read);
    request.depth = PlanRequest::Depth::releases;
    request.checks_publishers = false;
    const Plan plan = planner_.plan();
    request = whole;
    for (std::size_t at = 0; at < pinned.size(); ++at) {
        const Choice& choice = plan.outcome(plan.answers[at]);
        if (const auto version = choice.known ? stated_version(*choice.known) : std::nullopt) {
            const Requirement replaced{pinned[at].repo, VersionRange::exactly(*version)};
            request.replacements[to_lower(replaced.to_string())] = pinned[at];
        }
    }
}

const LockedKernel* PinPlanner::previous_pin(const Requirement& requirement) const {
    if (!index_ || let_go_.contains(to_lower(requirement.repo.to_string()))) {
        return nullptr;
    }
    const auto entry = requests_.find(requirement.to_string());
    const Request* request = entry != requests_.end() ? &entry->second : nullptr;
    const bool is_tag_range = request != nullptr && request->tag_range;
    const LockedKernel* kernel = is_tag_range ? nullptr : index_->kernel_for(requirement);
    // This kernel is the project's pin by revision. It replaces a version only through
    // `find_replacements`, so ignore it here.
    if (kernel != nullptr && kernel->release.repo.same_as(requirement.repo) &&
        !is_pin_for(kernel->release, requirement) &&
        index_->kernel_for(kernel->release.repo.to_string()) == kernel) {
        kernel = nullptr;
    }
    if (const auto* locked = request != nullptr ? index_->find_request(request->name) : nullptr) {
        const Request& before = locked->request;
        const LockedKernel* answered = index_->kernel_for(request->name);
        if ((before.versions == request->versions && before.revision == request->revision &&
             before.tag_range == request->tag_range) ||
            (!is_tag_range && is_pin_for(answered->release, requirement))) {
            kernel = answered;
        }
    }
    return kernel != nullptr && !let_go_.contains(to_lower(kernel->release.repo.to_string()))
               ? kernel
               : nullptr;
}

std::optional<KnownRelease> PinPlanner::kernels_lock_pin(const Requirement& requirement,
                                                         Source& hub) const {
    const KernelsPin* theirs = kernels_lock_->find(requirement);
    const bool is_legacy = kernels_lock_->form == KernelsLock::Form::legacy;
    // khub.lock wins: kernels.lock is exported from it, and may be older.
    if (theirs == nullptr || let_go_.contains(to_lower(theirs->repo.to_string())) ||
        (index_ && !index_->kernels_of(theirs->repo).empty()) ||
        (is_legacy && requirement.revision && *requirement.revision != theirs->commit)) {
        return std::nullopt;
    }
    const Listing listing = hub.list({theirs->repo, {}, theirs->commit}, Detail::everything);
    KnownRelease known = hub.read(listing.releases.front()->release, {});
    Release& release = known.release;
    if (!is_legacy) {
        release.version = theirs->revision ? version_of_branch(*theirs->revision) : theirs->version;
    } else if (!requirement.revision) {
        const auto stated = stated_version(known);
        release.version = stated ? stated : requirement.versions.exact();
        if (release.version && !requirement.versions.allows(*release.version)) {
            return std::nullopt;
        }
    }
    release.revision = release.version ? branch_of_version(*release.version)
                                       : theirs->revision.value_or(release.revision);
    kernels_lock_->require_hashes_of(release);
    // The legacy format lists every Torch build, so drop those that it has no hash for.
    std::erase_if(release.builds, [&](const Build& build) {
        return is_legacy && build.variant.starts_with("torch") &&
               !theirs->hashes.contains(build.variant);
    });
    // Keep builds that the current policy refuses, unless it refuses them all. The policy is
    // applied again when a build is installed.
    std::vector<Error> refusals;
    for (Build& build : release.builds) {
        BuildDocuments& documents = known.documents[build.variant];
        documents.signature_was_read = false;
        try {
            build.signer =
                Verifier{services_.trust(), services_.reporter(), release, build}.check_signature(
                    documents.metadata, documents.signature);
        } catch (const Error& error) {
            error.rethrow_unless(Errc::untrusted);
            refusals.push_back(error);
        }
    }
    if (!refusals.empty() && refusals.size() == release.builds.size()) {
        known.failure = refusals.front();
    }
    known.redirect.reset();
    return known;
}

}  // namespace khub
