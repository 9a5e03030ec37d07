#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "format/kernels_lock.hpp"
#include "format/lock.hpp"
#include "install/releases/kernel_census.hpp"
#include "install/releases/releases.hpp"

namespace khub {

/// Threads that lock; each mostly waits for the hub.
inline constexpr std::size_t locking_threads = 32;

/// A release that could enter a lock.
struct Pin {
    enum class Origin { hub, lock, kernels_lock };

    Origin origin = Origin::hub;
    /// From the hub, it has yanks, and the defects that leave a build out of the lock.
    Offer offer;
    std::optional<std::string> hub_name;
    /// By variant: why the trust policy refuses a build.
    std::map<std::string, Error> refusals;

    [[nodiscard]] const Release& release() const { return offer.release; }
    [[nodiscard]] bool is_kept() const { return origin != Origin::hub; }
    /// The yank or defect that keeps a build out of the lock; empty if there is none.
    [[nodiscard]] std::string why_left_out(const Build& build) const;
    /// The release as a lock holds it: no files, and no build that is left out.
    [[nodiscard]] Release for_lock() const;
};

using PinPtr = std::shared_ptr<const Pin>;

/// Where pins come from: the lock that is there, else `kernels.lock`, else the hub. Any thread may
/// ask, and the hub is asked once for each thing.
class PinSource {
public:
    /// Both locks must outlive this object. Either may be nullptr.
    PinSource(Services& services, const Lock* previous, const KernelsLock* kernels_lock);
    ~PinSource();

    /// Stops keeping a release (`acme/gelu@2`), or all of a repository's. Not while others ask.
    void let_go(const std::string& release_or_repo);
    [[nodiscard]] bool is_let_go(const Release& release) const;

    /// The existing pin that answers a requirement, or nullptr. `request` is the project's
    /// dependency that it stands for, if it is one.
    PinPtr kept(const Requirement& requirement, const std::optional<std::string>& hub_name,
                const Request* request = nullptr);
    /// The releases that a requirement allows, by `rank` from the best; nullptr after the last.
    /// Where one of them is pinned already, that pin stands in for it.
    PinPtr offered(const Requirement& requirement, const std::optional<std::string>& hub_name,
                   std::size_t rank);
    /// The pin for one of `parent`'s `kernel_depends`.
    PinPtr for_dependency(const Requirement& dependency, const Pin& parent);
    /// The pins for all that one of `parent`'s builds depends on, asked for together.
    std::vector<PinPtr> for_dependencies(const Build& build, const Pin& parent);

private:
    struct Search;

    PinPtr from_lock(const Requirement& requirement, const std::optional<std::string>& hub_name,
                     const Request* request) const;
    PinPtr from_kernels_lock(const Requirement& requirement,
                             const std::optional<std::string>& hub_name);
    PinPtr from_hub(const Requirement& requirement, const std::optional<std::string>& hub_name,
                    bool check_publisher, std::size_t rank);
    [[nodiscard]] Pin examine(Offer offer, const std::optional<std::string>& hub_name) const;
    void count_names(const Pin& pin);

    Services& services_;
    const Lock* previous_;
    const KernelsLock* kernels_lock_;
    Strings let_go_;
    KernelCensus census_;
    std::mutex mutex_;
    std::map<std::string, std::unique_ptr<Search>> searches_;
    /// The releases whose builds the census has seen.
    std::set<std::string> counted_;
};

}  // namespace khub
