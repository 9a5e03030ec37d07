#include "source/release_reader.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "check/memo.hpp"
#include "select/ranking.hpp"
#include "select/select.hpp"

namespace khub {
namespace {

constexpr std::string_view builds_folder = "build/";
constexpr std::size_t max_builds_per_release = 2000;
/// Limits the total size of a release's metadata files, and separately of its signatures.
constexpr std::size_t max_release_document_bytes = std::size_t{64} << 20;
constexpr std::string_view release_memo_kind = "release-v1";

/// The builds in a listing of the `build` folder. They have files only if the listing was
/// recursive.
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

/// Checks a file against the build's file list, if the file is listed.
void require_as_listed(const std::optional<std::string>& bytes, const Release& release,
                       const Build& build, std::string_view path) {
    if (const RepoFile* listed = find_file(build, path)) {
        const std::string actual = !bytes ? "nothing"
                                   : listed->lfs_sha256
                                       ? sha256_hex(*bytes)
                                       : git_blob_id(*bytes, git_hash_of(listed->git_id));
        if (actual != listed->content_id()) {
            throw Error(Errc::integrity, fmt::format("`{}` of `{}` ({}) is not what the hub lists",
                                                     path, release.to_string(), build.variant))
                .with_notes({"listed:   " + listed->content_id(), "received: " + actual});
        }
    }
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

std::string path_in_build(const std::string& variant, std::string_view path) {
    return fmt::format("{}{}/{}", builds_folder, variant, path);
}

std::string release_memo_key(const std::string& endpoint, const Release& release) {
    return join({endpoint, release.repo.to_string(), release.commit}, " ");
}

/// Files by their path in the repository. One that the commit lacks has no value.
using Answers = std::map<std::string, std::optional<std::string>>;

class ReleaseReader {
public:
    ReleaseReader(const ReleaseRequest& request, KnownRelease& known)
        : request_(request),
          reading_(request.reading),
          known_(known),
          release_(known.release),
          trust_(request.services.trust()),
          // Yanks, and some denials, match a build by the hash of its files, which needs a
          // recursive listing.
          lists_files_(
              reading_.detail == Detail::everything || trust_.denies_by_hash() ||
              std::ranges::any_of(request.advisories.yanks,
                                  [this](const Yank& yank) { return is_wanted(yank.variant); })),
          is_install_(reading_.will_fetch && !lists_files_ && reading_.detail == Detail::fitting) {}

    std::optional<std::string> run() {
        const bool may_use_memo = is_install_ && !needs_signatures();
        const bool is_recalled = may_use_memo && recall();
        if (!is_recalled) {
            ask();
        }
        for (Build& build : release_.builds) {
            BuildDocuments& documents = known_.documents[build.variant];
            documents.metadata = take(build, metadata_file);
            documents.signature_was_read = wants_signature(build);
            if (documents.signature_was_read) {
                documents.signature = take(build, signature_file);
            }
            interpret_metadata(release_, build, documents);
        }
        auto status = answer_for(std::string(kernel_status_file));
        // A status file or faulty metadata can fail an install, so the next one must ask again.
        if (may_use_memo && !is_recalled && !status &&
            std::ranges::all_of(known_.documents,
                                [](const auto& entry) { return entry.second.defect.empty(); })) {
            remember();
        }
        return status;
    }

private:
    [[nodiscard]] bool may_fit(const std::string& variant) const {
        return std::ranges::any_of(reading_.machines, [&variant](const Machine& machine) {
            return name_may_fit(variant, machine);
        });
    }

    [[nodiscard]] bool is_wanted(const std::string& variant) const {
        return reading_.detail >= Detail::metadata || may_fit(variant);
    }

    /// A download includes the signature, but reading a required signature first can avoid
    /// downloading an untrusted build. The license is judged in the same step.
    [[nodiscard]] bool needs_signatures() const {
        return !reading_.will_fetch || trust_.requires_signer(release_.repo) ||
               trust_.limits_licenses();
    }

    [[nodiscard]] bool wants_signature(const Build& build) const {
        return reading_.detail == Detail::everything ||
               (needs_signatures() && may_fit(build.variant));
    }

    [[nodiscard]] std::vector<WantedFile> wanted_files(const std::vector<Build>& builds) const {
        std::vector<WantedFile> wanted;
        if (request_.with_status && !early_status_.valid()) {
            wanted.push_back({std::string(kernel_status_file), max_status_bytes});
        }
        for (const Build& build : builds) {
            const auto want = [&](std::string_view path) {
                if (!lists_files_ || find_file(build, path) != nullptr) {
                    wanted.push_back(
                        {path_in_build(build.variant, path),
                         std::min(max_metadata_bytes, max_release_document_bytes / builds.size())});
                }
            };
            if (lists_files_ || is_wanted(build.variant)) {
                want(metadata_file);
            }
            if (wants_signature(build)) {
                want(signature_file);
            }
        }
        return wanted;
    }

    /// Returns the names of the release's builds, without the folders that are no variants.
    Strings list_builds() {
        if (lists_files_ || release_.builds.empty()) {
            release_.builds = builds_in(
                request_.hub.tree(release_.repo, release_.commit, "build", lists_files_).get(),
                lists_files_);
        }
        if (release_.builds.size() > max_builds_per_release) {
            throw Error(Errc::integrity, fmt::format("`{}` has more than {} builds",
                                                     release_.to_string(), max_builds_per_release));
        }
        Strings variants;
        std::erase_if(release_.builds, [&](const Build& build) {
            if (VariantName::parse(build.variant)) {
                variants.push_back(build.variant);
                return false;
            }
            request_.services.reporter().warning(
                fmt::format("skipping `build/{}` of `{}`: that is not the name of a variant",
                            build.variant, release_.to_string()));
            return true;
        });
        return variants;
    }

    void ask() {
        // khub's registry sends the status file in one pack with the metadata.
        if (request_.with_status && !request_.hub.has_extensions()) {
            early_status_ = request_.hub.read_file(release_.repo, release_.commit,
                                                   kernel_status_file, max_status_bytes);
        }
        const Strings variants = list_builds();
        const auto likely =
            is_install_ ? choose_by_name(variants, reading_.machines.front()) : std::nullopt;
        if (likely) {
            request_.on_likely(*likely);
        }
        const std::vector<WantedFile> wanted = wanted_files(release_.builds);
        auto pending = request_.hub.read_files(release_.repo, release_.commit, wanted);
        for (std::size_t index = 0; index < wanted.size(); ++index) {
            answers_[wanted[index].path] = pending[index].get();
        }
        if (early_status_.valid()) {
            answers_[std::string(kernel_status_file)] = early_status_.get();
        }
    }

    [[nodiscard]] std::optional<std::string> answer_for(const std::string& path) const {
        const auto found = answers_.find(path);
        return found != answers_.end() ? found->second : std::nullopt;
    }

    [[nodiscard]] std::optional<std::string> take(const Build& build, std::string_view path) const {
        auto bytes = answer_for(path_in_build(build.variant, path));
        require_as_listed(bytes, release_, build, path);
        return bytes;
    }

    void remember() const {
        Strings variants;
        for (const Build& build : release_.builds) {
            variants.push_back(build.variant);
        }
        Value files = Value::object();
        for (const auto& [path, bytes] : answers_) {
            files.set(path, bytes ? Value(to_base64(*bytes)) : Value(false));
        }
        remember_memo(release_memo_kind, release_memo_key(request_.hub.endpoint(), release_),
                      {Value::object({{"variants", variants}, {"files", files}})});
    }

    /// No hash protected the remembered metadata when it arrived. So it is used only if the likely
    /// build is in the cache, and was verified with the same metadata.
    [[nodiscard]] bool is_confirmed(const Strings& variants, Answers& answers) const {
        const auto likely = choose_by_name(variants, reading_.machines.front());
        const auto receipt =
            likely ? request_.store.find({release_.repo, release_.commit, *likely}) : std::nullopt;
        if (!receipt || receipt->hub != request_.hub.endpoint()) {
            return false;
        }
        const auto& metadata = answers[path_in_build(*likely, metadata_file)];
        return receipt->build.metadata_sha256 == (metadata ? sha256_hex(*metadata) : "");
    }

    bool recall() {
        StampChecker checker;
        const auto memo = recall_memo(release_memo_kind,
                                      release_memo_key(request_.hub.endpoint(), release_), checker);
        if (!memo) {
            return false;
        }
        try {
            const Strings variants = memo->content.at("variants").as_strings();
            std::vector<Build> builds;
            for (const std::string& variant : variants) {
                if (!VariantName::parse(variant)) {
                    return false;
                }
                builds.push_back({.variant = variant});
            }
            Answers answers;
            for (const WantedFile& file : wanted_files(builds)) {
                const Value& text = memo->content.at("files").at(file.path);
                answers[file.path] =
                    text.is_string() ? from_base64(text.as_string()) : std::nullopt;
            }
            if (!is_confirmed(variants, answers)) {
                return false;
            }
            release_.builds = std::move(builds);
            answers_ = std::move(answers);
            return true;
        } catch (const Error& error) {
            // The earlier install wanted other files, as for another Torch.
            error.rethrow_unless(Errc::invalid_input);
            return false;
        }
    }

    const ReleaseRequest& request_;
    const Reading& reading_;
    KnownRelease& known_;
    Release& release_;
    const TrustPolicy& trust_;
    const bool lists_files_;
    /// Whether this reading only has to find the one build to fetch.
    const bool is_install_;
    PendingFile early_status_;
    Answers answers_;
};

}  // namespace

std::optional<std::string> read_release(const ReleaseRequest& request, KnownRelease& known) {
    return ReleaseReader(request, known).run();
}

void forget_release(const std::string& endpoint, const Release& release) {
    std::error_code ignored;
    fs::remove(memo_file(release_memo_kind, release_memo_key(endpoint, release)), ignored);
}

}  // namespace khub
