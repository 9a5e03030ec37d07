#include "project/pin_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/parallel.hpp"
#include "install/fetch.hpp"
#include "install/releases/yanks.hpp"

namespace khub {
namespace {

bool asks_for_the_same_release(const Request& before, const Request& now) {
    return before.versions == now.versions && before.revision == now.revision &&
           before.tag_range == now.tag_range;
}

/// The legacy `kernels.lock` has only a commit, so the builds must say which version that is.
std::optional<int> stated_version(const Offer& offer) {
    for (const auto& [variant, documents] : offer.documents) {
        if (documents.metadata && documents.defect.empty()) {
            if (const auto version = Metadata::parse(*documents.metadata, metadata_file).version) {
                return version;
            }
        }
    }
    return std::nullopt;
}

/// Throws `Errc::integrity`, with both values, if a build that both have differs in a hash.
void require_same_hashes(const Release& locked, const Release& found) {
    for (const Build& build : locked.builds) {
        if (const Build* other = found.find_build(build.variant)) {
            require_expected_hashes(locked, build, *other);
        }
    }
}

}  // namespace

std::string Pin::why_left_out(const Build& build) const {
    if (const Yank* yank = offer.advisories.find(offer.release.commit, build)) {
        return yank->describe(offer.release.repo);
    }
    const auto documents = offer.documents.find(build.variant);
    return documents != offer.documents.end() ? documents->second.defect : "";
}

Release Pin::for_lock() const {
    Release locked = offer.release;
    std::erase_if(locked.builds,
                  [this](const Build& build) { return !why_left_out(build).empty(); });
    for (Build& build : locked.builds) {
        build.files.clear();
    }
    return locked;
}

struct PinSource::Search {
    std::mutex mutex;
    std::unique_ptr<ReleaseSearch> releases;
    std::vector<PinPtr> pins;
    bool exhausted = false;
    std::exception_ptr failure;
};

PinSource::PinSource(Services& services, const Lock* previous, const KernelsLock* kernels_lock)
    : services_(services), previous_(previous), kernels_lock_(kernels_lock) {}

PinSource::~PinSource() = default;

void PinSource::let_go(const std::string& release_or_repo) {
    add_unique(let_go_, to_lower(release_or_repo));
}

bool PinSource::is_let_go(const Release& release) const {
    return contains(let_go_, to_lower(release.to_string())) ||
           contains(let_go_, to_lower(release.repo.to_string()));
}

PinPtr PinSource::kept(const Requirement& requirement, const std::optional<std::string>& hub_name,
                       const Request* request) {
    if (contains(let_go_, to_lower(requirement.repo.to_string()))) {
        return nullptr;
    }
    PinPtr pin = from_lock(requirement, hub_name, request);
    if (!pin) {
        pin = from_kernels_lock(requirement, hub_name);
    }
    return pin && !is_let_go(pin->release()) ? pin : nullptr;
}

PinPtr PinSource::offered(const Requirement& requirement,
                          const std::optional<std::string>& hub_name, std::size_t rank) {
    const PinPtr pin = from_hub(requirement, hub_name, true, rank);
    if (!pin) {
        return nullptr;
    }
    const Release& release = pin->release();
    const PinPtr existing = kept(
        release.version ? Requirement{release.repo, VersionRange::exactly(*release.version), {}}
                        : Requirement{release.repo, {}, release.revision},
        hub_name);
    return existing ? existing : pin;
}

PinPtr PinSource::for_dependency(const Requirement& dependency, const Pin& parent) {
    PinPtr pin;
    try {
        pin = kept(dependency, parent.hub_name);
        pin = pin ? pin : offered(dependency, parent.hub_name, 0);
    } catch (const Error& error) {
        throw error.with_note(fmt::format("`{}` depends on `{}`", parent.release().to_string(),
                                          dependency.to_string()));
    }
    census_.add_taken(pin->release());
    count_names(*pin);
    return pin;
}

std::vector<PinPtr> PinSource::for_dependencies(const Build& build, const Pin& parent) {
    const std::vector<Requirement>& needed = build.needs.kernel_depends;
    count_names(parent);
    std::vector<PinPtr> pins(needed.size());
    parallel_for(needed.size(), locking_threads,
                 [&](std::size_t index) { pins[index] = for_dependency(needed[index], parent); });
    return pins;
}

void PinSource::count_names(const Pin& pin) {
    // A lock was counted when it was read, and may know one kernel by several names.
    if (pin.origin == Pin::Origin::lock) {
        return;
    }
    if (const std::scoped_lock lock(mutex_);
        !counted_.insert(pin.release().to_string() + pin.release().commit).second) {
        return;
    }
    for (const Build& build : pin.release().builds) {
        if (pin.why_left_out(build).empty()) {
            census_.add_names(pin.release(), build);
        }
    }
}

PinPtr PinSource::from_lock(const Requirement& requirement,
                            const std::optional<std::string>& hub_name,
                            const Request* request) const {
    if (previous_ == nullptr) {
        return nullptr;
    }
    const LockedKernel* kernel = nullptr;
    if (const auto* locked =
            request != nullptr ? previous_->find_request(request->name) : nullptr) {
        const LockedKernel* before = previous_->kernel_for(request->name);
        if (asks_for_the_same_release(locked->request, *request) ||
            (!request->tag_range && is_pin_for(before->release, requirement))) {
            kernel = before;
        }
    }
    if (kernel == nullptr && (request == nullptr || !request->tag_range)) {
        kernel = previous_->kernel_for(requirement);
    }
    if (kernel == nullptr) {
        return nullptr;
    }
    return std::make_shared<Pin>(Pin{Pin::Origin::lock, {kernel->release, {}, {}}, hub_name, {}});
}

PinPtr PinSource::from_kernels_lock(const Requirement& requirement,
                                    const std::optional<std::string>& hub_name) {
    const KernelsPin* theirs =
        kernels_lock_ != nullptr ? kernels_lock_->find(requirement) : nullptr;
    // Where `khub.lock` has the kernel, `kernels.lock` is only its echo.
    if (theirs == nullptr ||
        (previous_ != nullptr &&
         std::any_of(previous_->kernels.begin(), previous_->kernels.end(), [&](const auto& kernel) {
             return kernel.release.repo.same_as(theirs->repo);
         }))) {
        return nullptr;
    }
    const bool is_legacy = kernels_lock_->form == KernelsLock::Form::legacy;
    if (is_legacy && requirement.revision && *requirement.revision != theirs->commit) {
        return nullptr;
    }
    Pin pin = *from_hub({theirs->repo, {}, theirs->commit}, hub_name, false, 0);
    pin.origin = Pin::Origin::kernels_lock;
    pin.offer.advisories = {};  // A pin keeps its yanked builds.
    Release& release = pin.offer.release;
    if (!is_legacy) {
        release.version = theirs->revision ? version_of_branch(*theirs->revision) : theirs->version;
    } else if (!requirement.revision) {
        const auto stated = stated_version(pin.offer);
        release.version = stated ? stated : requirement.versions.exact();
        if (release.version && !requirement.versions.allows(*release.version)) {
            return nullptr;
        }
    }
    release.revision = release.version ? branch_of_version(*release.version)
                                       : theirs->revision.value_or(release.revision);
    // The legacy form lists every Torch build, so one without a hash there is not vouched for.
    std::erase_if(release.builds, [&](const Build& build) {
        return is_legacy && build.variant.starts_with("torch") &&
               !theirs->hashes.contains(build.variant);
    });
    if (!pin.refusals.empty() && pin.for_lock().builds.empty()) {
        throw pin.refusals.begin()->second;
    }
    // It also keeps those that the policy refuses today. Installing one applies the policy anew.
    for (const auto& [variant, refusal] : std::exchange(pin.refusals, {})) {
        pin.offer.documents[variant].defect.clear();
    }
    return std::make_shared<Pin>(std::move(pin));
}

PinPtr PinSource::from_hub(const Requirement& requirement,
                           const std::optional<std::string>& hub_name, bool check_publisher,
                           std::size_t rank) {
    std::unique_lock all(mutex_);
    auto& slot = searches_[fmt::format("{} {} {}", requirement.to_string(), check_publisher,
                                       hub_name.value_or(""))];
    if (!slot) {
        slot = std::make_unique<Search>();
    }
    Search& search = *slot;
    all.unlock();

    const std::scoped_lock one(search.mutex);
    while (search.pins.size() <= rank && !search.exhausted) {
        if (search.failure) {
            std::rethrow_exception(search.failure);
        }
        try {
            if (!search.releases) {
                ReleaseSearch::Options options;
                options.check_publisher = check_publisher;
                search.releases =
                    std::make_unique<ReleaseSearch>(services_, requirement, hub_name, options);
            }
            auto offer = search.releases->next();
            search.exhausted = !offer;
            if (offer) {
                search.pins.push_back(std::make_shared<Pin>(examine(std::move(*offer), hub_name)));
            }
        } catch (const Error&) {
            search.failure = std::current_exception();
        }
    }
    return rank < search.pins.size() ? search.pins[rank] : nullptr;
}

/// Holds a release from the hub against the locks, and finds out who signed each build.
Pin PinSource::examine(Offer offer, const std::optional<std::string>& hub_name) const {
    Pin pin{Pin::Origin::hub, std::move(offer), hub_name, {}};
    Release& release = pin.offer.release;
    if (kernels_lock_ != nullptr) {
        kernels_lock_->require_hashes_of(release);
    }
    if (previous_ != nullptr) {
        for (const LockedKernel& kernel : previous_->kernels) {
            if (kernel.release.repo.same_as(release.repo) &&
                kernel.release.commit == release.commit) {
                require_same_hashes(kernel.release, release);
            }
        }
    }
    keep_advisories(services_.store(hub_name), release.repo, pin.offer.advisories);

    Strings warnings;
    for (Build& build : release.builds) {
        BuildDocuments& documents = pin.offer.documents[build.variant];
        if (!pin.why_left_out(build).empty()) {
            continue;
        }
        try {
            SignerCheck check =
                services_.trust().check_signature({release.repo, release.revision, build.variant,
                                                   documents.metadata, documents.signature, ""});
            build.signer = std::move(check.signer);
            // One build's warning is as a rule that of all the others.
            warnings = warnings.empty() ? check.warnings : warnings;
        } catch (const Error& error) {
            if (error.code() != Errc::untrusted) {
                throw;
            }
            documents.defect = error.message();
            pin.refusals.emplace(build.variant, error);
        }
    }
    for (const std::string& warning : warnings) {
        services_.reporter().warning(warning);
    }
    return pin;
}

}  // namespace khub
