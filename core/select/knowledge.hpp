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

// What `select` knows, and the questions that it asks to know more. Only lasting answers are here:
// a hub that is down or a disk that is full is an exception, never a fact about a build.

namespace khub {

/// Names one place where kernels come from: a hub, the cache, an environment's links, a lock.
using SourceId = std::string;

/// Stands where a machine's index would, for "every build, whatever machine it is for".
inline constexpr std::size_t any_machine = std::numeric_limits<std::size_t>::max();

/// How much of a release has been read. Each level includes those before it.
enum class Detail {
    /// Only its commit.
    none,
    /// The builds' names, and the metadata of those whose names may fit a machine.
    fitting,
    /// Every build's metadata.
    metadata,
    /// Also the builds' files, hashes, sizes and signatures.
    everything,
};

/// The bytes of a build's `metadata.json` and of its signature, where they were read.
struct BuildDocuments {
    std::optional<std::string> metadata;
    std::optional<std::string> signature;
    /// Whether an absent `signature` means that the build has none.
    bool signature_was_read = false;
    /// Why the metadata cannot be used, which rules the build out; else empty.
    std::string defect;
};

struct KnownRelease {
    Release release;
    Detail detail = Detail::everything;
    /// By variant.
    std::map<std::string, BuildDocuments> documents;
    /// Set if this commit says that the kernel has moved.
    std::optional<Redirect> redirect;
    /// Why the source could not give it after all.
    std::optional<Error> failure;
};
using ReleasePtr = std::shared_ptr<const KnownRelease>;

/// What one source has for one requirement.
struct Listing {
    /// As the source spells it. A lock or a link may answer with another repository.
    RepoId repo;
    /// Those that the requirement allows, the best first.
    std::vector<ReleasePtr> releases;
    /// The branch `main`, where a redirect without a revision leads first.
    ReleasePtr main;
    /// Every version, the highest first, if the source knows them all.
    std::optional<std::vector<int>> versions;
    std::optional<Redirect> redirect;
    /// Yanks that rule builds out. A pin has none here, because it keeps a yanked build.
    Advisories advisories;
    /// False if only the user's policy could allow this publisher.
    bool publisher_is_vouched_for = true;
    /// The release is one that a lock or a link holds.
    bool is_pin = false;
    /// If this source has the kernel, later ones are not asked, even if nothing fits.
    bool is_binding = false;
    /// Why there is no such kernel.
    std::optional<Error> failure;
};

/// What checking one build for one machine showed.
struct Finding {
    /// Without its builds. A folder's build gets its commit only here, from its content.
    Release release;
    /// With the hashes, the needs and the signer of its files, as far as those were seen.
    Build build;
    /// Where it lies, or would.
    fs::path folder;
    Examination examination;
    /// Why the trust policy refuses it.
    std::optional<Error> refusal;
    /// Why its files cannot be had from this source.
    std::optional<Error> failure;
    /// It is not on disk and cannot be fetched, so a build that is on disk comes first.
    bool is_absent = false;

    /// The link that already holds it, and whether all that its record says still holds.
    std::optional<Link> link;
    bool link_is_current = false;
    /// For a new link's record: stand for the trust policy and for the checks that it passed.
    std::string policy;
    std::string fingerprint;
};

struct ListNeed {
    SourceId source;
    Requirement requirement;
    /// The chain of kernels that depend on it, for messages; empty for one that was asked for.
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
    /// The other ids under which it was asked for. The policy for each of them holds too.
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

/// What `select` lacks to go on. All of it can be asked for at once.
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
