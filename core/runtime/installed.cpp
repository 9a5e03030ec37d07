#include "runtime/installed.hpp"

#include "environment/link_record.hpp"
#include "resolve/versions.hpp"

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

std::optional<Link> link_answering(const PythonEnvironment& python, const RepoId& repo) {
    if (auto link = find_link(python, repo)) {
        return link;
    }
    for (const Link& link : list_links(python)) {
        if (contains(link.names, repo.to_string())) {
            return link;
        }
    }
    return std::nullopt;
}

std::optional<Link> link_named(const PythonEnvironment& python, const std::string& name,
                               const RepoId& repo) {
    const auto link = link_answering(python, repo);
    return link || contains(name, "/") ? link : read_link(python, python_name(name));
}

fs::path folder_of(const Link& link) {
    return link.mode == LinkMode::copy ? link.location / copy_folder(0, link.build)
                                       : link.build.folder;
}

Store store_of(const LinkedBuild& build, Reporter& reporter) {
    fs::path root = build.folder;
    for (int level = 0; level < 5; ++level) {  // REPO/snapshots/COMMIT/build/VARIANT
        root = root.parent_path();
    }
    return {root, reporter};
}

bool is_same_build(const LinkedBuild& left, const LinkedBuild& right) {
    return left.repo == right.repo && left.commit == right.commit && left.variant == right.variant;
}

bool satisfies(const LinkedBuild& build, const Requirement& requirement) {
    if (requirement.revision) {
        return *requirement.revision == build.revision || *requirement.revision == build.commit;
    }
    return build.version ? requirement.versions.allows(*build.version)
                         : requirement.versions.is_any();
}

}  // namespace khub
