#include "source/local_sources.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "select/select.hpp"
#include "source/kept_facts.hpp"

namespace khub {
namespace {

ReleasePtr fully_known(Release release) {
    return std::make_shared<KnownRelease>(KnownRelease{std::move(release)});
}

Release local_release(const LocalBuilds& local, const fs::path& folder) {
    const Metadata first = local.builds.front().metadata.value_or(Metadata());
    const std::string name = first.name.value_or(fs::canonical(folder).filename());
    Release release{RepoId::parse(fmt::format("{}/{}", local_owner, name)), first.version, "local"};
    for (const LocalBuild& one : local.builds) {
        release.builds.push_back(
            {.variant = one.variant, .needs = one.metadata ? one.metadata->needs : BuildNeeds()});
    }
    return release;
}

}  // namespace

CacheSource::CacheSource(Store store, Source* origin, std::optional<std::string> only_from,
                         bool adopts)
    : Source("cache", std::move(store), origin),
      only_from_(std::move(only_from)),
      adopts_(adopts) {}

/// The cached releases that satisfy the requirement, best first, with their builds not filled in.
std::vector<Release> CacheSource::releases_of(const Requirement& requirement) const {
    const RepoId& repo = requirement.repo;
    std::vector<int> versions;
    for (const std::string& name : list_folder(store().ref_path(repo, "main").parent_path())) {
        if (const auto version = version_of_branch(name)) {
            versions.push_back(*version);
        }
    }
    Strings revisions;
    if (requirement.revision || (versions.empty() && requirement.versions.is_any())) {
        revisions = {requirement.revision.value_or("main")};
    } else {
        std::ranges::transform(versions_to_try(versions, requirement.versions),
                               std::back_inserter(revisions), branch_of_version);
    }
    std::vector<Release> releases;
    for (const std::string& revision : revisions) {
        const std::string commit =
            is_commit_id(revision) ? revision : store().ref(repo, revision).value_or("");
        if (is_commit_id(commit)) {
            releases.push_back({repo, version_of_branch(revision), revision, commit});
        }
    }
    return releases;
}

Listing CacheSource::list(const Requirement& requirement, Detail /*detail*/) {
    Listing listing{requirement.repo};
    for (Release& release : releases_of(requirement)) {
        const std::vector<Receipt> receipts = store().receipts(release.repo);
        for (const Receipt& receipt : receipts) {
            if (receipt.commit == release.commit &&
                only_from_.value_or(receipt.hub) == receipt.hub) {
                // Drop the recorded signer: the current trust policy decides who counts as a
                // signer.
                release.builds.emplace_back(receipt.build).signer.clear();
            }
        }
        for (const std::string& variant :
             adopts_ ? store().variants_present(release.repo, release.commit) : Strings()) {
            if (auto build =
                    release.find_build(variant) == nullptr
                        ? unverified_build(store(), {release.repo, release.commit, variant})
                        : std::nullopt) {
                release.builds.push_back(std::move(*build));
            }
        }
        if (!release.builds.empty()) {
            listing.releases.push_back(fully_known(std::move(release)));
        }
    }
    if (listing.releases.empty()) {
        listing.redirect = cached_redirect(store(), only_from_, requirement);
    } else {
        listing.advisories = cached_advisories(store(), listing.repo);
        listing.publisher_is_vouched_for = cached_publisher_mark(store(), listing.repo);
    }
    return listing;
}

bool CacheSource::has_unverified(const Requirement& requirement) const {
    for (const Release& release : releases_of(requirement)) {
        for (const std::string& variant : store().variants_present(release.repo, release.commit)) {
            const BuildKey key{release.repo, release.commit, variant};
            if (!store().find(key) && !unverified_build(store(), key)) {
                return true;
            }
        }
    }
    return false;
}

std::vector<RepoFile> unverified_files(const Store& store, const BuildKey& key) {
    const fs::path folder = store.build_folder(key);
    std::vector<RepoFile> files;
    for (const std::string& path : is_folder(folder) ? list_files(folder) : Strings()) {
        if (is_bytecode(path)) {
            continue;
        }
        std::error_code not_a_link;
        const std::string blob = fs::read_symlink(folder / path, not_a_link).filename();
        const std::uint64_t size = File::open_for_reading(folder / path).size();
        const HashKind kind = git_hash_of(key.commit);
        const auto plain_id = [&] {
            return Hasher::git_blob(size, kind).update_from_file(folder / path).finish_hex();
        };
        // A 64-digit name usually means LFS, but in a SHA-256 repository plain files have such
        // names too.
        if (is_hex(blob, 64) && (kind == HashKind::sha1 || plain_id() != blob)) {
            files.push_back({path, size, git_blob_id(lfs_pointer(blob, size), kind), blob});
        } else {
            files.push_back({path, size, is_git_id(blob) ? blob : plain_id()});
        }
    }
    return files;
}

std::optional<Build> unverified_build(const Store& store, const BuildKey& key) {
    try {
        const fs::path path = store.build_folder(key) / metadata_file;
        const Metadata metadata =
            Metadata::parse(read_file(path, max_metadata_bytes), path.native());
        if (metadata.digest && VariantName::parse(key.variant)) {
            return Build{key.variant, metadata.needs, files_hash(unverified_files(store, key))};
        }
    } catch (const Error& error) {
        store.reporter().detail(error.message());
    }
    return std::nullopt;
}

LinkSource::LinkSource(const PythonEnvironment& python, Store store, Source* origin,
                       std::optional<std::string> only_from)
    : Source("links", std::move(store), origin),
      python_(python),
      only_from_(std::move(only_from)) {}

Listing LinkSource::list(const Requirement& requirement, Detail /*detail*/) {
    const auto link = link_answering(python_, requirement.repo);
    const auto release =
        link && satisfies(link->build, requirement) ? release_of(*link) : std::nullopt;
    if (!release) {
        return {.repo = requirement.repo,
                .redirect = cached_redirect(store(), only_from_, requirement)};
    }
    return {.repo = release->repo,
            .releases = {fully_known(*release)},
            // A kernel that the user installed by name is already trusted in this environment.
            .publisher_is_vouched_for =
                contains(link->owners, plain_install) ||
                cached_publisher_mark(store_of(link->build, store().reporter()), release->repo),
            .is_pin = true};
}

std::optional<Release> release_of(const Link& link) {
    const LinkedBuild& linked = link.build;
    try {
        const Build build{
            .variant = linked.variant,
            .needs = Metadata::parse(to_json(link.details.at("needs")), metadata_file).needs,
            .files_hash = link.details.at("files_hash").as_string(),
            .metadata_sha256 = link.details.at("metadata_sha256").as_string()};
        return Release{linked.repo, linked.version, linked.revision, linked.commit, {build}};
    } catch (const Error&) {
        return std::nullopt;
    }
}

LockSource::LockSource(SourceId id, Store store, Source* origin, FindPin find, bool is_binding)
    : Source(std::move(id), std::move(store), origin),
      find_(std::move(find)),
      is_binding_(is_binding) {}

Listing LockSource::list(const Requirement& requirement, Detail /*detail*/) {
    Listing listing{.repo = requirement.repo, .is_pin = true, .is_binding = is_binding_};
    if (auto pin = find_(requirement)) {
        listing.repo = pin->release.repo;
        listing.releases = {std::make_shared<KnownRelease>(std::move(*pin))};
    }
    return listing;
}

BundleSource::BundleSource(const UnpackedBundle& bundle, Store store)
    : LockSource(
          "bundle", std::move(store), nullptr,
          [&bundle](const Requirement& asked) {
              const LockedKernel* kernel = LockIndex(bundle.lock()).kernel_for(asked);
              return kernel != nullptr ? std::optional(KnownRelease{kernel->release})
                                       : std::nullopt;
          },
          true),
      bundle_(bundle) {}

void BundleSource::supply(const Release& release, const Build& build,
                          const std::optional<std::string>& /*metadata*/, Staging& staging) {
    const BuildKey key{release.repo, release.commit, build.variant};
    for (const BundledFile& bundled :
         std::ranges::find(bundle_.contents().builds, key, &BundledBuild::key)->files) {
        staging.add_copy(bundled.file, bundle_.path_of(bundled));
    }
}

FolderSource::FolderSource(const fs::path& folder, Store store)
    : Source("folder " + folder.native(), std::move(store)),
      builds_(require_local_builds(folder)),
      release_(local_release(builds_, folder)) {}

const LocalBuild& FolderSource::local(const Build& build) const {
    return *std::ranges::find(builds_.builds, build.variant, &LocalBuild::variant);
}

std::optional<fs::path> FolderSource::folder_of(const Build& build) const {
    return fs::absolute(local(build).folder).lexically_normal();
}

Listing FolderSource::list(const Requirement& /*requirement*/, Detail /*detail*/) {
    return {release_.repo, {fully_known(release_)}};
}

void FolderSource::identify(Release& release, Build& build) {
    const LocalBuild& own = local(build);
    build.files = describe_build_folder(own.folder);
    build.files_hash = files_hash(build.files);
    release.version = own.metadata ? own.metadata->version : std::nullopt;
    release.commit = git_blob_id(build.files_hash);
}

void FolderSource::supply(const Release& /*release*/, const Build& build,
                          const std::optional<std::string>& /*metadata*/, Staging& staging) {
    for (const RepoFile& file : build.files) {
        staging.add_copy(file, local(build).folder / file.path);
    }
}

RepoId local_repo_id(const fs::path& folder) {
    return local_release(require_local_builds(folder), folder).repo;
}

}  // namespace khub
