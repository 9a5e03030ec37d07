#pragma once

#include <compare>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "check/examination.hpp"
#include "environment/link.hpp"
#include "format/release.hpp"
#include "format/spec.hpp"

// The facts that `select` works from, and its requests for more. Only lasting facts belong here: a
// hub that is down or a disk that is full throws an exception, and says nothing about a build.

namespace khub {

/// Names one place where kernels come from: a hub, the cache, an environment's links, a lock.
using SourceId = std::string;

/// Used in place of a machine's index to ask for every build, whichever machine it is for.
inline constexpr std::size_t any_machine = std::numeric_limits<std::size_t>::max();

/// How much of a release has been read. Each level includes those before it.
enum class Detail {
    /// Only its commit.
    none,
    /// The builds' names, and the metadata of those whose names may fit a machine.
    fitting,
    /// Every build's metadata.
    metadata,
    /// Every build's files, hashes, sizes and signature.
    everything,
};

/// The bytes of a build's `metadata.json` and of its signature, where they were read.
struct BuildDocuments {
    std::optional<std::string> metadata;
    std::optional<std::string> signature;
    /// Whether an absent `signature` means that the build has none.
    bool signature_was_read = false;
    /// Why the metadata cannot be used, which rules the build out. Empty if the metadata is good.
    std::string defect;
};

struct KnownRelease {
    Release release;
    Detail detail = Detail::everything;
    /// Keyed by variant.
    std::map<std::string, BuildDocuments> documents;
    /// Set if this commit says that the kernel has moved.
    std::optional<Redirect> redirect;
    /// Set if the source listed the release but then could not read it.
    std::optional<Error> failure;
};
using ReleasePtr = std::shared_ptr<const KnownRelease>;

/// What one source has for one requirement.
struct Listing {
    /// The id as the source spells it. A lock or a link may answer with a different repository.
    RepoId repo;
    /// The releases that the requirement allows, best first.
    std::vector<ReleasePtr> releases;
    /// The branch `main`. It is tried first after a redirect that names no revision.
    ReleasePtr main;
    /// Every version, the highest first, if the source knows them all.
    std::optional<std::vector<int>> versions;
    std::optional<Redirect> redirect;
    /// The yanks that rule builds out. Empty for a pin, which keeps its build even if yanked.
    Advisories advisories;
    /// False if only the user's policy could allow this publisher.
    bool publisher_is_vouched_for = true;
    /// Whether the release is pinned by a lock or a link.
    bool is_pin = false;
    /// Whether later sources are skipped once this source has the kernel, even if no build fits.
    bool is_binding = false;
    /// Set if the source cannot provide the kernel.
    std::optional<Error> failure;
};

/// What checking one build for one machine showed.
struct Finding {
    /// The release without its builds. For a local folder, the commit is computed from the content
    /// during the check, so it is known only here.
    Release release;
    /// The build, with whatever the check learned of its hashes, needs and signer.
    Build build;
    /// Where the build is on disk, or would be once fetched.
    fs::path folder;
    Examination examination;
    /// Set if the trust policy refuses the build.
    std::optional<Error> refusal;
    /// Set if the source cannot provide the build's files.
    std::optional<Error> failure;
    /// The build is not on disk and cannot be fetched, so builds that are on disk are preferred.
    bool is_absent = false;

    /// The existing link to this build, and whether that link's record is still up to date.
    std::optional<Link> link;
    bool link_is_current = false;
    /// Hashes of the trust policy and of the check's settings, to be recorded in a new link.
    std::string policy;
    std::string fingerprint;
};

struct ListNeed {
    SourceId source;
    Requirement requirement;
    /// The chain of kernels that depend on this kernel, for messages. Empty for a direct request.
    std::string needed_by;

    [[nodiscard]] std::string key() const { return source + "\n" + requirement.to_string(); }
};

struct ReadNeed {
    SourceId source;
    Release release;
    std::string needed_by;

    [[nodiscard]] std::string key() const {
        return source + "\n" + release.to_string() + "\n" + release.commit;
    }
};

struct CheckNeed {
    SourceId source;
    ReleasePtr known;
    std::string variant;
    /// Other ids under which the kernel was requested. The trust policy of each id applies too.
    std::vector<RepoId> asked_as;
    std::size_t machine = any_machine;
    std::string needed_by;

    [[nodiscard]] std::string key() const {
        std::string text = ReadNeed{source, known->release.without_builds()}.key();
        for (const RepoId& repo : asked_as) {
            text += " " + repo.to_string();
        }
        return text + "\n" + variant + "\n" + std::to_string(machine);
    }
};

/// What `select` must know before it can continue. The needs can be answered in parallel.
struct Needs {
    std::vector<ListNeed> listings;
    std::vector<ReadNeed> releases;
    std::vector<CheckNeed> checks;
};

/// The answers so far, each under its need's key.
struct Knowledge {
    std::map<std::string, std::shared_ptr<const Listing>> listings;
    std::map<std::string, ReleasePtr> releases;
    std::map<std::string, std::shared_ptr<const Finding>> findings;
};

}  // namespace khub
