#pragma once

#include <functional>

#include "source/source.hpp"
#include "store/local_builds.hpp"

// Sources that can list their releases without contacting a hub.

#include "store/bundle.hpp"

namespace khub {

/// The releases that the cache has under a ref or a commit.
class CacheSource : public Source {
public:
    /// With `only_from`, only builds that came from that hub count. With `adopts`, builds that
    /// another program downloaded count too, if their metadata has a digest to verify them against.
    CacheSource(Store store, Source* origin, std::optional<std::string> only_from, bool adopts);
    Listing list(const Requirement& requirement, Detail detail) override;

    /// Whether the cache has builds of an allowed version that khub has not verified.
    [[nodiscard]] bool has_unverified(const Requirement& requirement) const;

private:
    [[nodiscard]] std::vector<Release> releases_of(const Requirement& requirement) const;

    std::optional<std::string> only_from_;
    bool adopts_;
};

/// Lists the files of a cached build that has no receipt, taking their ids from the blobs' names.
std::vector<RepoFile> unverified_files(const Store& store, const BuildKey& key);
/// Describes a cached build that has no receipt. Returns nothing unless its metadata has a digest.
std::optional<Build> unverified_build(const Store& store, const BuildKey& key);

/// The builds that are linked into an environment.
class LinkSource : public Source {
public:
    /// With `only_from`, only that hub's cached redirects are followed.
    LinkSource(const PythonEnvironment& python, Store store, Source* origin,
               std::optional<std::string> only_from);
    Listing list(const Requirement& requirement, Detail detail) override;

private:
    const PythonEnvironment& python_;
    std::optional<std::string> only_from_;
};

/// The release that a link was made from, with only the linked build. Returns nothing if the link's
/// record lacks the details.
std::optional<Release> release_of(const Link& link);

/// The releases that a lock pins.
class LockSource : public Source {
public:
    using FindPin = std::function<std::optional<KnownRelease>(const Requirement&)>;

    /// With `is_binding`, the planner never falls back from a pin to a later source.
    LockSource(SourceId id, Store store, Source* origin, FindPin find, bool is_binding);
    Listing list(const Requirement& requirement, Detail detail) override;

private:
    FindPin find_;
    bool is_binding_;
};

/// The builds in a bundle, as pinned by the bundle's lock.
class BundleSource : public LockSource {
public:
    /// The bundle must outlive this.
    BundleSource(const UnpackedBundle& bundle, Store store);
    void supply(const Release& release, const Build& build,
                const std::optional<std::string>& metadata, Staging& staging) override;

private:
    const UnpackedBundle& bundle_;
};

/// A folder of builds, presented as one release. Each build's commit id is derived from its
/// content.
class FolderSource : public Source {
public:
    /// Throws `Errc::invalid_input` if the folder has no builds.
    FolderSource(const fs::path& folder, Store store);

    /// The requirement that selects this folder's release.
    [[nodiscard]] Requirement requirement() const { return {release_.repo}; }
    [[nodiscard]] std::optional<fs::path> folder_of(const Build& build) const override;
    Listing list(const Requirement& requirement, Detail detail) override;
    void identify(Release& release, Build& build) override;
    void supply(const Release& release, const Build& build,
                const std::optional<std::string>& metadata, Staging& staging) override;

private:
    [[nodiscard]] const LocalBuild& local(const Build& build) const;

    LocalBuilds builds_;
    Release release_;
};

/// The id under which the builds of a folder are installed.
RepoId local_repo_id(const fs::path& folder);

}  // namespace khub
