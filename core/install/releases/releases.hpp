#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/advisories.hpp"
#include "format/release.hpp"
#include "install/services.hpp"
#include "select/ranking.hpp"

namespace khub {

/// The bytes of a build's `metadata.json` and of its signature, where they were read.
struct BuildDocuments {
    std::optional<std::string> metadata;
    std::optional<std::string> signature;
    /// Why the metadata cannot be used, which rules the build out; else empty.
    std::string defect;
};

/// A release as a hub offers it.
struct Offer {
    Release release;
    /// By variant.
    std::map<std::string, BuildDocuments> documents;
    Advisories advisories;
};

/// The requirement that a spec stands for, by the catalog's aliases. Not for a folder.
Requirement requirement_of(Services& services, const Spec& spec);

/// The releases of one kernel on one hub. Searches on different threads run in parallel.
///
///     ReleaseSearch search(services, requirement, hub_name);
///     while (const auto offer = search.next()) { ... }
class ReleaseSearch {
public:
    struct Options {
        /// Reads only what choosing for this machine needs: the metadata of the builds whose
        /// names may fit, and no list of files. Without it, every member of every `Build` but
        /// `signer` is filled, and signatures are read.
        const Machine* only_for = nullptr;
        /// False leaves out the lists of files, their hashes and sizes, and the signatures.
        bool with_files = true;
        /// Whether each repository on the way must be from an allowed publisher.
        bool check_publisher = true;
        /// Told the best build by name as soon as that is known, while its metadata is on the way.
        std::function<void(const Release&, const std::string& variant)> on_likely;
    };

    /// Sends the first requests, and returns.
    ReleaseSearch(Services& services, Requirement requirement, std::optional<std::string> hub_name,
                  Options options);
    ReleaseSearch(Services& services, Requirement requirement,
                  std::optional<std::string> hub_name = {});
    ~ReleaseSearch();

    /// The next release that the requirement allows, the best first, after redirects. The first
    /// call gives one or throws: `Errc::not_found` with suggestions, or `Errc::untrusted`.
    std::optional<Offer> next();

    // After the first `next`:

    /// The ids that redirected to the kernel.
    [[nodiscard]] const std::vector<RepoId>& former_ids() const;
    /// Every version on the hub, allowed or not, the highest first.
    [[nodiscard]] std::vector<int> versions() const;

private:
    class State;
    std::unique_ptr<State> state_;
};

/// The releases in the cache that a requirement allows, the best first, with the builds that khub
/// has verified. With an `endpoint`, only builds that came from it count.
std::vector<Offer> cached_offers(const Store& store, const Requirement& requirement,
                                 const std::optional<std::string>& endpoint);

/// The topics of the reasons that `rank_offer` adds.
namespace offer_topic {
inline constexpr const char* defect = "metadata";
inline constexpr const char* yanked = "yanked";
inline constexpr const char* denied = "denied";
}  // namespace offer_topic

/// Ranks an offer's builds; those that are yanked, denied or defective are `no`.
std::vector<Candidate> rank_offer(Services& services, const Offer& offer, const Machine& machine);

}  // namespace khub
