#include "author/publish/release_files.hpp"

#include <algorithm>
#include <thread>

#include "author/build/card.hpp"
#include "base/encoding.hpp"
#include "base/parallel.hpp"
#include "trust/digest.hpp"

namespace khub {
namespace {

constexpr std::string_view card_file = "CARD.md";
constexpr std::size_t max_card_bytes = std::size_t{1} << 20;

VariantFiles hash_files(const LocalBuild& build) {
    Strings paths = build.files;
    std::erase_if(paths, [](const std::string& path) { return !is_covered_by_digest(path); });
    VariantFiles variant{.variant = build.variant, .files = {}, .label = {}};
    variant.files.resize(paths.size());
    parallel_for(paths.size(), std::max(1U, std::thread::hardware_concurrency()),
                 [&](std::size_t i) {
                     variant.files[i] =
                         UploadFile::from_disk(variant.path_of(paths[i]), build.folder / paths[i]);
                 });
    return variant;
}

/// The digest of the exact bytes to upload. Throws if the build's metadata states a different
/// digest.
Digest digest_of(const VariantFiles& variant, const LocalBuild& build) {
    FileHashes hashes;
    Digest digest;
    for (const UploadFile& file : variant.files) {
        const std::string path = file.path().substr(variant.path_of("").size());
        hashes[path] = file.sha256();
        digest.files[path] = to_base64(from_hex(file.sha256()).value());
    }
    if (build.metadata && build.metadata->digest) {
        const auto locate = [&](const std::string& path) { return build.folder / path; };
        require_no_violations(digest_violations(*build.metadata->digest, hashes, locate),
                              build.variant);
    }
    return digest;
}

std::optional<std::vector<UploadFile>> collect_benchmarks(const fs::path& folder) {
    if (!is_folder(folder)) {
        return std::nullopt;
    }
    std::vector<UploadFile> files;
    for (const std::string& name : list_folder(folder)) {
        if (glob_match("benchmark*.py", name) && is_file(folder / name)) {
            require_safe_relative_path(name, folder.string());
            files.push_back(UploadFile::from_disk("benchmarks/" + name, folder / name));
        }
    }
    return files;
}

UploadFile metadata_of(const VariantFiles& variant) {
    return UploadFile::from_bytes(variant.path_of(metadata_file), variant.label.metadata);
}

std::vector<UploadFile> all_files(const ReleaseFiles& release) {
    std::vector<UploadFile> files = release.benchmarks.value_or(std::vector<UploadFile>{});
    for (const VariantFiles& variant : release.variants) {
        files.insert(files.end(), variant.files.begin(), variant.files.end());
        files.push_back(metadata_of(variant));
        if (const auto& signature = variant.label.signature) {
            files.push_back(UploadFile::from_bytes(variant.path_of(signature_file), *signature));
        }
    }
    if (release.card) {
        files.push_back(*release.card);
    }
    return files;
}

/// Whether a file on the branch must be deleted if the release does not have it.
bool is_replaced(const std::string& path, const ReleaseFiles& release, bool is_new_branch) {
    if (is_new_branch) {
        return path.starts_with("build/") || path.starts_with("benchmarks/") ||
               path == advisories_file;
    }
    return (release.benchmarks && glob_match("benchmarks/benchmark*.py", path)) ||
           std::ranges::any_of(release.variants, [&](const VariantFiles& variant) {
               return path.starts_with(variant.path_of(""));
           });
}

/// The listing could name a large file that was never stored, so this fetches each file's last
/// byte.
Strings missing_large_files(const Hub& hub, const RepoId& repo, const BranchState& state,
                            const std::vector<UploadFile>& files) {
    std::set<std::string_view> seen;
    std::vector<std::pair<std::string, std::future<HttpResponse>>> answers;
    for (const UploadFile& file : files) {
        const RepoFile* listed = state.find(file.path());
        if (listed != nullptr && listed->lfs_sha256 && listed->size > 0 &&
            seen.insert(*listed->lfs_sha256).second) {
            HttpRequest request = hub.request("GET", hub.file_url(repo, state.commit, file.path()));
            request.range = ByteRange{.offset = listed->size - 1, .length = 1};
            answers.emplace_back(file.path(), hub.client().send(std::move(request)));
        }
    }
    Strings faults;
    for (auto& [path, answer] : answers) {
        if (const HttpResponse response = answer.get(); !response.ok()) {
            faults.push_back(fmt::format("`{}` cannot be fetched: HTTP {}", path, response.status));
        }
    }
    return faults;
}

}  // namespace

std::string VariantFiles::path_of(std::string_view file) const {
    return fmt::format("build/{}/{}", variant, file);
}

ReleaseFiles ReleaseFiles::collect(const LocalRelease& release, const fs::path& folder,
                                   const DefaultLabels& defaults, const GateReport& report,
                                   const std::optional<PrivateKey>& key) {
    ReleaseFiles collected;
    for (const LocalBuild& build : release.builds.builds) {
        VariantFiles variant = hash_files(build);
        variant.label =
            make_label(build, release, defaults, report, digest_of(variant, build), key);
        collected.variants.push_back(std::move(variant));
    }
    collected.benchmarks =
        collect_benchmarks((release.source ? release.source->folder : folder) / "benchmarks");
    if (key) {
        collected.signer = key->public_key();
    }
    return collected;
}

void ReleaseFiles::keep_published_signatures(const Hub& hub, const RepoId& repo,
                                             const BranchState& state, Reporter& reporter) {
    std::vector<std::pair<BuildLabel*, std::future<std::optional<std::string>>>> published;
    for (VariantFiles& variant : variants) {
        const std::string path = variant.path_of(signature_file);
        if (state.is_new || state.find(path) == nullptr || (variant.label.signature && !signer)) {
            continue;
        }
        if (state.holds(metadata_of(variant))) {
            published.emplace_back(&variant.label, hub.read_file(repo, state.commit, path));
        } else if (!signer) {
            reporter.warning(fmt::format(
                "{}: an unsigned build replaces a signed one, which projects that locked it will "
                "refuse; sign it with `--key FILE`",
                variant.variant));
        }
    }
    for (auto& [label, answer] : published) {
        auto signature = answer.get();
        if (signature && (!signer || is_signed_with(label->metadata, *signature, *signer))) {
            label->signature = std::move(signature);
        }
    }
}

BranchChanges ReleaseFiles::changes_to(const BranchState& state) const {
    BranchChanges changes;
    std::set<std::string> carried;
    for (UploadFile& file : all_files(*this)) {
        carried.insert(file.path());
        if (!state.holds(file)) {
            changes.files.push_back(std::move(file));
        }
    }
    for (const RepoFile& file : state.files) {
        if (!carried.contains(file.path) && is_replaced(file.path, *this, state.is_new)) {
            changes.deletions.push_back(file.path);
        }
    }
    return changes;
}

void ReleaseFiles::read_back(const Hub& hub, const RepoId& repo, const std::string& commit) const {
    std::vector<std::future<std::optional<std::string>>> metadata;
    metadata.reserve(variants.size());
    for (const VariantFiles& variant : variants) {
        metadata.push_back(hub.read_file(repo, commit, variant.path_of(metadata_file)));
    }
    const BranchState state{false, commit, list_commit(hub, repo, commit), {}};
    const BranchChanges differences = changes_to(state);

    Strings faults = missing_large_files(hub, repo, state, all_files(*this));
    for (const UploadFile& file : differences.files) {
        faults.push_back(fmt::format("`{}` is missing, or listed with another hash", file.path()));
    }
    for (const std::string& path : differences.deletions) {
        faults.push_back(fmt::format("`{}` was not deleted", path));
    }
    for (std::size_t i = 0; i < variants.size(); ++i) {
        if (metadata[i].get() != variants[i].label.metadata) {
            faults.push_back(fmt::format("`{}` comes back with other bytes",
                                         variants[i].path_of(metadata_file)));
        }
    }
    if (!faults.empty()) {
        throw Error(Errc::integrity, fmt::format("commit {} of `{}` is not what was published",
                                                 commit, repo.to_string()))
            .with_notes(faults)
            .with_hint("publish again; if this repeats, the fault is the hub's");
    }
}

std::optional<std::string> find_card(const LocalRelease& release, const RepoId& repo,
                                     Reporter& reporter) {
    auto card = read_file_if_exists(release.builds.parent / card_file, max_card_bytes);
    if (card || !release.source) {
        return card;
    }
    const fs::path path = release.source->folder / card_file;
    card = read_file_if_exists(path, max_card_bytes);
    try {
        return card ? render_card(*card, path.string(), *release.source, repo) : card;
    } catch (const Error& error) {
        error.rethrow_unless(Errc::invalid_input);
        reporter.warning(
            fmt::format("the card is a template that khub cannot fill in, so it is not "
                        "published; put the finished card beside the variants: {}",
                        error.message()));
        return std::nullopt;
    }
}

}  // namespace khub
