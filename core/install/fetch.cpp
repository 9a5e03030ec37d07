#include "install/fetch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "source/fetcher.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

std::string describe(const Release& release, const Build& build) {
    return fmt::format("`{}` ({})", release.to_string(), build.variant);
}

std::optional<std::string> read_listed(const fs::path& folder, const std::vector<RepoFile>& files,
                                       std::string_view path) {
    const bool listed = std::any_of(files.begin(), files.end(),
                                    [path](const RepoFile& file) { return file.path == path; });
    return listed ? std::optional(read_file(folder / path, max_metadata_bytes)) : std::nullopt;
}

/// Applies the trust policy to a build's files, and gives its signer.
std::string check_trust(Services& services, const Release& release, const Build& build,
                        const std::string& locked_signer, const fs::path& folder) {
    const TrustPolicy& policy = services.trust();
    policy.require_not_denied(release.repo, release.commit, build);
    const auto metadata = read_listed(folder, build.files, metadata_file);
    const auto signature = read_listed(folder, build.files, signature_file);
    const SignerCheck check = policy.check_signature(
        {release.repo, release.revision, build.variant, metadata, signature, locked_signer});
    for (const std::string& warning : check.warnings) {
        services.reporter().warning(warning);
    }
    return check.signer;
}

void add_from_hub(const Hub& hub, const Release& release, const Build& expected,
                  const FetchOptions& options, const std::optional<Receipt>& earlier,
                  Staging& staging) {
    Build listed{.variant = expected.variant};
    const auto take = [&](const std::vector<RepoFile>& files) {
        for (const RepoFile& file : files) {
            if (options.metadata && file.path == metadata_file) {
                staging.add_bytes(file, *options.metadata);
            }
            listed.files.push_back(file);
        }
        staging.add_supplied(Fetcher::from(hub), files);
    };
    const BuildKey key{release.repo, release.commit, expected.variant};
    if (!expected.files.empty()) {
        take(expected.files);
    } else if (earlier) {
        take(earlier->build.files);
    } else if (options.listing != nullptr && options.listing->key() == key) {
        options.listing->read(take);
    } else {
        BuildListing(hub, release, expected.variant).read(take);
    }
    if (listed.files.empty()) {
        throw Error(Errc::not_found, fmt::format("{} has no files on {}",
                                                 describe(release, expected), hub.endpoint()));
    }
    // This is checked again at the end; here it saves waiting for the wrong bytes.
    listed.files_hash = files_hash(listed.files);
    listed.metadata_sha256 = expected.metadata_sha256;
    require_expected_hashes(release, expected, listed);
}

Fetched stage(Services& services, const Release& release, const Build& expected,
              const FetchOptions& options, const std::optional<Receipt>& earlier) {
    Staging staging(services.store(options.hub_name),
                    {release.repo, release.commit, expected.variant});
    std::string origin;
    if (options.local_folder) {
        for (const RepoFile& file : expected.files) {
            staging.add_copy(file, *options.local_folder / file.path);
        }
    } else {
        const Hub& hub = services.hub(options.hub_name);
        origin = hub.endpoint();
        add_from_hub(hub, release, expected, options, earlier, staging);
    }
    const StagedBuild& staged = staging.finish();
    Build build = verify_staged(services, release, expected, staged);
    if (options.accept && !options.accept(staged.folder, build)) {
        return {};
    }
    return {staging.commit(release, std::move(build), origin), true};
}

}  // namespace

BuildListing::BuildListing(const Hub& hub, const Release& release, const std::string& variant)
    : key_{release.repo, release.commit, variant},
      take_(std::make_shared<decltype(take_)::element_type>()) {
    const std::string folder = "build/" + variant;
    tree_ = hub.tree(
        release.repo, release.commit, folder, true,
        [take = take_, folder](const HubTree& page) { (*take)(files_below(page.files, folder)); });
}

void BuildListing::read(std::function<void(const std::vector<RepoFile>&)> take) {
    *take_ = std::move(take);
    tree_.get();
}

void require_expected_hashes(const Release& release, const Build& expected, const Build& actual) {
    for (const auto& [what, hash] : {std::pair("the hash of the files", &Build::files_hash),
                                     {"the hash of `metadata.json`", &Build::metadata_sha256}}) {
        if (!(expected.*hash).empty() && expected.*hash != actual.*hash) {
            throw Error(Errc::integrity, fmt::format("{} of {} is not the expected one", what,
                                                     describe(release, expected)))
                .with_notes(
                    {"expected: " + expected.*hash,
                     "found:    " + ((actual.*hash).empty() ? "no such file" : actual.*hash)})
                .with_hint(
                    "the lock was edited, or the hub or the cache holds other bytes under this "
                    "commit; nothing was installed");
        }
    }
}

Error unverified_offline_error(std::string_view subject) {
    return Error(
               Errc::offline,
               fmt::format("{} is in the cache, but is not verified, and khub is offline", subject))
        .with_note(
            "another program downloaded it, such as Python's `kernels`, and khub takes such files "
            "only after comparing them with the hub's listing")
        .with_hint(
            "run this once with a hub in reach, which reuses the files; in an air gap, use "
            "`khub bundle create` outside and `khub bundle import` here");
}

Build verify_staged(Services& services, const Release& release, const Build& expected,
                    const StagedBuild& staged) {
    Build build{
        .variant = expected.variant, .files_hash = files_hash(staged.files), .files = staged.files};
    for (const RepoFile& file : build.files) {
        build.size += file.size;
    }
    const auto text = read_listed(staged.folder, staged.files, metadata_file);
    build.metadata_sha256 = text ? sha256_hex(*text) : "";
    require_expected_hashes(release, expected, build);
    build.signer = check_trust(services, release, build, expected.signer, staged.folder);
    if (text) {
        const Metadata metadata = Metadata::parse(
            *text, fmt::format("{} of {}", metadata_file, describe(release, build)));
        build.needs = metadata.needs;
        if (metadata.digest) {
            const auto locate = [&staged](const std::string& path) { return staged.folder / path; };
            require_no_violations(digest_violations(*metadata.digest, staged.sha256, locate),
                                  describe(release, build));
        }
    }
    return build;
}

Fetched fetch_with(Services& services, const Release& release, const Build& expected,
                   const FetchOptions& options) {
    const Store& store = services.store(options.hub_name);
    const BuildKey key{release.repo, release.commit, expected.variant};
    std::optional<Receipt> receipt = store.find(key);
    if (receipt) {
        store.add_use(key, options.use);
        require_expected_hashes(release, expected, receipt->build);
    }
    const std::vector<Damage> damage = receipt ? store.check(*receipt) : std::vector<Damage>();
    if (receipt && damage.empty()) {
        const fs::path folder = store.build_folder(key);
        receipt->build.signer =
            check_trust(services, release, receipt->build, expected.signer, folder);
        return {!options.accept || options.accept(folder, receipt->build) ? receipt : std::nullopt};
    }
    if (receipt) {
        services.reporter().warning(fmt::format("repairing {} in the cache: {}",
                                                describe(release, expected),
                                                damage.front().to_string()));
    }
    try {
        store.add_use(key, options.use);
        return stage(services, release, expected, options, receipt);
    } catch (const Error& error) {
        if (error.code() != Errc::offline) {
            throw;
        }
        if (!receipt && is_folder(store.build_folder(key))) {
            throw unverified_offline_error(describe(release, expected));
        }
        throw Error(Errc::offline,
                    fmt::format("{} is not {}in the cache, and khub is offline",
                                describe(release, expected), receipt ? "intact " : ""))
            .with_hint(
                "run this once with a hub in reach, or bring the build with `khub bundle import`");
    }
}

Receipt fetch_build(Services& services, const std::optional<std::string>& hub_name,
                    const Release& release, const Build& build, const BuildUse& use) {
    return fetch_with(services, release, build, {.hub_name = hub_name, .use = use}).receipt.value();
}

}  // namespace khub
