#include "source/cached_releases.hpp"

#include "select/versions.hpp"

namespace khub {
namespace {

/// The revisions in the cache that a requirement allows, the best first.
Strings cached_revisions(const Store& store, const Requirement& requirement) {
    if (requirement.revision) {
        return {*requirement.revision};
    }
    std::vector<int> versions;
    for (const std::string& name :
         list_folder(store.ref_path(requirement.repo, "main").parent_path())) {
        if (const auto version = version_of_branch(name)) {
            versions.push_back(*version);
        }
    }
    if (versions.empty() && requirement.versions.is_any()) {
        return {"main"};
    }
    Strings revisions;
    for (const int version : versions_to_try(versions, requirement.versions)) {
        revisions.push_back(branch_of_version(version));
    }
    return revisions;
}

}  // namespace

std::vector<Release> cached_releases(const Store& store, const Requirement& requirement,
                                     const std::optional<std::string>& endpoint) {
    const std::vector<Receipt> receipts = store.receipts(requirement.repo);
    std::vector<Release> releases;
    for (const std::string& revision :
         receipts.empty() ? Strings() : cached_revisions(store, requirement)) {
        const std::string commit =
            is_commit_id(revision) ? revision : store.ref(requirement.repo, revision).value_or("");
        Release release{requirement.repo, version_of_branch(revision), revision, commit};
        for (const Receipt& receipt : receipts) {
            if (receipt.commit == commit && endpoint.value_or(receipt.hub) == receipt.hub) {
                // The signer is left out: it is the policy that says who counts, not an earlier
                // run.
                release.builds.emplace_back(receipt.build).signer.clear();
            }
        }
        if (!release.builds.empty()) {
            releases.push_back(std::move(release));
        }
    }
    return releases;
}

}  // namespace khub
