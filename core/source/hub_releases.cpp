#include "source/hub_releases.hpp"

#include <algorithm>

#include "catalog/catalog.hpp"
#include "select/ranking.hpp"

namespace khub {
namespace {

constexpr std::string_view builds_folder = "build/";
constexpr std::size_t max_builds_per_release = 2000;
/// For the metadata of all its builds, and again for their signatures.
constexpr std::size_t max_release_document_bytes = std::size_t{64} << 20;

using PendingFile = std::future<std::optional<std::string>>;

/// The builds of a listing of `build`, with their files if it was recursive.
std::vector<Build> builds_in(const HubTree& tree, bool recursive) {
    auto files = files_by_variant(tree.files);
    for (const std::string& folder : recursive ? Strings() : tree.folders) {
        if (folder.starts_with(builds_folder)) {
            files[folder.substr(builds_folder.size())];
        }
    }
    std::vector<Build> builds;
    for (auto& [variant, its_files] : files) {
        Build& build =
            builds.emplace_back(Build{.variant = variant, .files = std::move(its_files)});
        build.files_hash = recursive ? files_hash(build.files) : "";
        for (const RepoFile& file : build.files) {
            build.size += file.size;
        }
    }
    return builds;
}

const RepoFile* find_file(const Build& build, std::string_view path) {
    const auto found = std::ranges::find_if(
        build.files, [path](const RepoFile& file) { return file.path == path; });
    return found != build.files.end() ? &*found : nullptr;
}

/// Takes a requested file, and holds it against the listing where there is one.
std::optional<std::string> receive(PendingFile& pending, const Release& release, const Build& build,
                                   std::string_view path) {
    auto bytes = pending.valid() ? pending.get() : std::nullopt;
    if (const RepoFile* listed = find_file(build, path)) {
        const std::string actual = !bytes               ? "nothing"
                                   : listed->lfs_sha256 ? sha256_hex(*bytes)
                                                        : git_blob_id(*bytes);
        if (actual != listed->content_id()) {
            throw Error(Errc::integrity, fmt::format("`{}` of `{}` ({}) is not what the hub lists",
                                                     path, release.to_string(), build.variant))
                .with_notes({"listed:   " + listed->content_id(), "received: " + actual});
        }
    }
    return bytes;
}

void interpret_metadata(const Release& release, Build& build, BuildDocuments& documents) {
    if (!documents.metadata) {
        return;
    }
    build.metadata_sha256 = sha256_hex(*documents.metadata);
    try {
        build.needs = Metadata::parse(*documents.metadata,
                                      fmt::format("{} of `{}`", metadata_file, release.to_string()))
                          .needs;
    } catch (const Error& error) {
        documents.defect = error.message();
    }
}

}  // namespace

void read_builds(Services& services, const Hub& hub, const Advisories& advisories,
                 const Reading& reading, const std::function<void(const std::string&)>& on_likely,
                 KnownRelease& known) {
    Release& release = known.release;
    const bool in_full = reading.detail == Detail::everything;
    const auto may_fit = [&reading](const std::string& variant) {
        return std::ranges::any_of(reading.machines, [&variant](const Machine& machine) {
            return name_may_fit(variant, machine);
        });
    };
    const auto is_wanted = [&](const std::string& variant) {
        return reading.detail >= Detail::metadata || may_fit(variant);
    };
    // A yank follows a build by the hash of its files, and so may a denial.
    const bool listed = in_full || services.trust().denies_by_hash() ||
                        std::ranges::any_of(advisories.yanks, is_wanted, &Yank::variant);
    // A download brings the signature with it, but one that is required can spare the download.
    const bool needs_signatures =
        !reading.will_fetch || services.trust().requires_signer(release.repo);
    release.builds =
        builds_in(hub.tree(release.repo, release.commit, "build", listed).get(), listed);
    if (release.builds.size() > max_builds_per_release) {
        throw Error(Errc::integrity, fmt::format("`{}` has more than {} builds",
                                                 release.to_string(), max_builds_per_release));
    }
    Strings variants;
    std::erase_if(release.builds, [&](const Build& build) {
        if (VariantName::parse(build.variant)) {
            variants.push_back(build.variant);
            return false;
        }
        services.reporter().warning(
            fmt::format("skipping `build/{}` of `{}`: that is not the name of a variant",
                        build.variant, release.to_string()));
        return true;
    });
    if (reading.will_fetch && !listed && reading.detail == Detail::fitting) {
        if (const auto likely = choose_by_name(variants, reading.machines.front())) {
            on_likely(*likely);
        }
    }

    std::vector<std::pair<PendingFile, PendingFile>> pending(release.builds.size());
    for (std::size_t index = 0; index < pending.size(); ++index) {
        const Build& build = release.builds[index];
        const auto request = [&](std::string_view path) {
            return hub.read_file(
                release.repo, release.commit, fmt::format("build/{}/{}", build.variant, path),
                std::min(max_metadata_bytes, max_release_document_bytes / pending.size()));
        };
        const auto may_have = [&](std::string_view path) {
            return !listed || find_file(build, path) != nullptr;
        };
        if ((listed || is_wanted(build.variant)) && may_have(metadata_file)) {
            pending[index].first = request(metadata_file);
        }
        if (in_full || (needs_signatures && may_fit(build.variant))) {
            known.documents[build.variant].signature_was_read = true;
            if (may_have(signature_file)) {
                pending[index].second = request(signature_file);
            }
        }
    }
    for (std::size_t index = 0; index < pending.size(); ++index) {
        Build& build = release.builds[index];
        BuildDocuments& documents = known.documents[build.variant];
        documents.metadata = receive(pending[index].first, release, build, metadata_file);
        if (documents.signature_was_read) {
            documents.signature = receive(pending[index].second, release, build, signature_file);
        }
        interpret_metadata(release, build, documents);
    }
}

Error missing_kernel_error(Services& services, const Hub& hub, const RepoId& repo,
                           const Error& refusal) {
    auto as_model = hub.with_type(HubRepoType::model).find_repo(repo);
    auto of_owner = hub.search("", repo.owner(), 1000);
    auto of_name = hub.search(repo.name());
    // Only the suggestion depends on these, so a hub without search changes nothing.
    const auto answer_of = [](auto& pending) {
        try {
            return pending.get();
        } catch (const Error&) {
            return decltype(pending.get())();
        }
    };
    if (answer_of(as_model)) {
        return Error(Errc::not_found, fmt::format("`{}` is a model repository on {}, not a kernel",
                                                  repo.to_string(), hub.endpoint()))
            .with_note(
                "kernels were once kept in model repositories, which `kernels` no longer loads "
                "either")
            .with_hint("its publisher can move it with `khub publish`");
    }
    std::map<std::string, std::string> ids_by_name;
    for (auto* pending : {&of_owner, &of_name}) {
        for (const HubRepoInfo& found : answer_of(*pending)) {
            ids_by_name.emplace(found.id.name(), found.id.to_string());
        }
    }
    const auto& aliases = services.catalog().aliases();
    // An id that the catalog knows is not misspelt, but absent from this hub.
    if (repo.owner() == default_owner && std::ranges::none_of(aliases, [&repo](const auto& alias) {
            return alias.second.repo.same_as(repo);
        })) {
        for (const auto& [name, alias] : aliases) {
            ids_by_name.emplace(name, name);
        }
    }
    Strings names;
    for (const auto& [name, id] : ids_by_name) {
        names.push_back(name);
    }
    if (const auto match = closest_match(repo.name(), names)) {
        // The name may be right and the kernel private, so the way to give a token stays.
        return refusal.with_hint(
            fmt::format("did you mean `{}`?{}", ids_by_name.at(*match),
                        refusal.hint().empty() ? "" : " Otherwise " + refusal.hint()));
    }
    return refusal.hint().empty()
               ? refusal.with_hint(fmt::format("run `khub search {}`", repo.name()))
               : refusal;
}

}  // namespace khub
