#include "author/publish/signing.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "author/publish/labels.hpp"
#include "base/atomic_file.hpp"
#include "base/process.hpp"
#include "trust/digest.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub {
namespace {

void create_file(const fs::path& path, std::string_view bytes, unsigned mode) {
    const File file = File::open(path, O_WRONLY | O_CREAT | O_EXCL, mode);
    try {
        file.write(bytes);
        file.sync();
    } catch (const Error&) {
        remove_tree(path);
        throw;
    }
}

std::string verify_identity(const sigstore::Bundle& bundle, std::string_view artifact,
                            const sigstore::TrustedRoot& root, const FileSignature& request) {
    const sigstore::Identity signer = verify_keyless(bundle, artifact, root);
    if (signer.issuer != *request.issuer || !contains(signer.names, *request.identity)) {
        throw Error(Errc::untrusted, "it was made by someone else")
            .with_note(fmt::format("expected: {} via {}", *request.identity, *request.issuer))
            .with_note(fmt::format("found:    {} via {}", join(signer.names, ","), signer.issuer));
    }
    return signer.signer();
}

}  // namespace

KeyFiles generate_key_files(const std::string& stem) {
    const fs::path base = stem.ends_with(".key") ? stem.substr(0, stem.size() - 4) : stem;
    if (!base.has_filename()) {
        throw Error(Errc::usage, fmt::format("`{}` is not a name for a key", stem));
    }
    const auto password = get_nonempty_variable(key_password_variable);
    const PrivateKey key = PrivateKey::generate();
    KeyFiles files{.private_key = base.string() + ".key",
                   .public_key = base.string() + ".pub",
                   .signer = key.public_key().signer(),
                   .encrypted = password.has_value()};
    for (const fs::path& path : {files.private_key, files.public_key}) {
        if (path_exists(path)) {
            throw Error(Errc::usage, fmt::format("`{}` exists, and is not replaced", path.string()))
                .with_hint("choose another name");
        }
    }
    make_folders(fs::absolute(base).parent_path());
    create_file(files.private_key, key.pem(password), 0600);
    create_file(files.public_key, key.public_key().pem(), 0666);
    return files;
}

SignedFolder sign_folder(const fs::path& folder, const fs::path& key_file, Services& services,
                         Reporter& reporter) {
    const PrivateKey key = PrivateKey::load(key_file, get_nonempty_variable(key_password_variable));
    const LocalRelease release = LocalRelease::read(folder, reporter);
    if (!release.name() || !release.version()) {
        throw Error(
            Errc::invalid_input,
            fmt::format("the builds in `{}` have no name and version to sign", folder.string()))
            .with_hint("add a build.toml, or sign as you publish: `khub publish --key FILE`");
    }
    GateReport report = check_builds(release.builds, release.source_or_null(), services, false);
    check_local_signatures(report, release, true);
    report.enforce(reporter);

    SignedFolder result{.signer = key.public_key().signer(), .variants = {}, .changed = {}};
    for (const LocalBuild& build : release.builds.builds) {
        const bool has_digest = build.metadata && build.metadata->digest;
        const BuildLabel label =
            make_label(build, release, {*release.name(), *release.version()}, report,
                       has_digest ? *build.metadata->digest : compute_digest(build.folder), key);
        result.variants.push_back(build.variant);
        if (label.signature != build.signature) {
            replace_file(build.folder / metadata_file, label.metadata);
            replace_file(build.folder / signature_file, label.signature.value());
            result.changed.push_back(build.variant);
        }
    }
    return result;
}

std::string verify_file_signature(const FileSignature& request) {
    const bool keyless = request.identity && request.issuer;
    if (request.key ? request.identity || request.issuer : !keyless) {
        throw Error(Errc::usage, "`--file` needs one signer to expect")
            .with_hint("pass `--identity ID --issuer URL`, or `--key FILE`");
    }
    const MappedFile artifact(request.file);
    const std::string text =
        read_file(request.bundle.value_or(request.file + ".sigstore"), sigstore::max_bundle_bytes);
    const auto root = sigstore::TrustedRoot::load(request.trusted_root);
    try {
        const auto bundle = sigstore::Bundle::parse(text);
        if (request.key) {
            return verify_with_keys(bundle, artifact.bytes(), {PublicKey::load(*request.key)}, root)
                .signer();
        }
        return verify_identity(bundle, artifact.bytes(), root, request);
    } catch (const Error& error) {
        if (error.code() != Errc::integrity && error.code() != Errc::untrusted) {
            throw;
        }
        throw error.with_context(
            fmt::format("the signature of `{}` is {}", request.file,
                        error.code() == Errc::integrity ? "invalid" : "not accepted"));
    }
}

}  // namespace khub
