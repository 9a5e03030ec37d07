#include "source/verification.hpp"

#include "trust/digest.hpp"

namespace khub {

std::string describe(const Release& release, const Build& build) {
    return fmt::format("`{}` ({})", release.to_string(), build.variant);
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

std::string Verifier::check_signature(const std::optional<std::string>& metadata,
                                      const std::optional<std::string>& signature) const {
    const SignerCheck check = policy.check_signature({{release.repo, asked_as},
                                                      release.revision,
                                                      expected.variant,
                                                      metadata,
                                                      signature,
                                                      expected.signer});
    for (const std::string& warning : check.warnings) {
        reporter.warning(warning);
    }
    return check.signer;
}

Build Verifier::check_kept(Build recorded, const fs::path& folder) const {
    require_expected_hashes(release, expected, recorded);
    policy.require_not_denied({release.repo, asked_as}, release.commit, recorded);
    const auto metadata = read_file_if_exists(folder / metadata_file, max_metadata_bytes);
    const auto signature = read_file_if_exists(folder / signature_file, max_metadata_bytes);
    if (signature) {
        // The signature covers only the metadata, so that must still be the metadata that the files
        // were verified against.
        require_expected_hashes(
            release, {.variant = recorded.variant, .metadata_sha256 = recorded.metadata_sha256},
            {.metadata_sha256 = metadata ? sha256_hex(*metadata) : ""});
    }
    recorded.signer =
        check_signature(recorded.metadata_sha256.empty() ? std::nullopt : metadata, signature);
    return recorded;
}

Build Verifier::check_staged(const StagedBuild& staged) const {
    Build build{
        .variant = expected.variant, .files_hash = files_hash(staged.files), .files = staged.files};
    for (const RepoFile& file : build.files) {
        build.size += file.size;
    }
    const auto text = read_file_if_exists(staged.folder / metadata_file, max_metadata_bytes);
    build.metadata_sha256 = text ? sha256_hex(*text) : "";
    build = check_kept(std::move(build), staged.folder);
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

Error unverified_offline_error(std::string_view subject) {
    return Error(
               Errc::offline,
               fmt::format("{} is in the cache, but is not verified, and khub is offline", subject))
        .with_note(
            "another program downloaded it, such as Python's `kernels`, and offline khub takes "
            "such files only if they match a lock or the digest in their `metadata.json`")
        .with_hint(
            "run this once with a hub in reach, which reuses the files; in an air gap, use "
            "`khub bundle create` outside and `khub bundle import` here");
}

}  // namespace khub
