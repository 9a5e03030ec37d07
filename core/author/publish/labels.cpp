#include "author/publish/labels.hpp"

#include "base/json.hpp"
#include "target/kind.hpp"
#include "trust/sigstore/verify.hpp"

namespace khub {
namespace {

/// SPDX's word for a licence that was not stated.
constexpr const char* unstated_license = "NOASSERTION";
constexpr std::size_t id_hash_digits = 7;

/// Why the build's existing signature is invalid, as far as can be told without the signer's key.
std::optional<std::string> signature_fault(const LocalBuild& build) {
    if (!build.metadata_text) {
        return "there is no `metadata.json`";
    }
    try {
        const auto bundle = sigstore::Bundle::parse(*build.signature);
        verify_keyless(bundle, *build.metadata_text, sigstore::TrustedRoot::load(std::nullopt));
    } catch (const Error& error) {
        if (error.code() != Errc::untrusted) {
            return error.message();
        }
    }
    return std::nullopt;
}

/// `kernels` imports a build under this id, so different builds must have different ids.
std::string make_id(const Metadata& metadata, const LocalBuild& build, const Digest& digest) {
    Hasher hasher(HashKind::sha256);
    hasher.update(build.variant);
    for (const auto& [path, hash] : digest.files) {
        hasher.update(path).update(hash);
    }
    return fmt::format("_{}_{}_{}", python_name(*metadata.name), *metadata.backend,
                       hasher.finish_hex().substr(0, id_hash_digits));
}

template <typename T, typename Fallback>
void fill(std::optional<T>& member, const Fallback& fallback) {
    if (!member) {
        member = fallback;
    }
}

void fill_from_source(Metadata& metadata, const LocalBuild& build, const KernelSource& source) {
    const Metadata stated =
        metadata_from_manifest(source.manifest, source.package, build.name.backend);
    fill(metadata.name, stated.name);
    fill(metadata.version, stated.version);
    fill(metadata.license, stated.license);
    fill(metadata.needs.archs, stated.needs.archs);
    if (metadata.document.find("python-depends") == nullptr) {
        metadata.needs.python_depends = stated.needs.python_depends;
    }
    if (metadata.document.find("kernel-depends") == nullptr) {
        metadata.needs.kernel_depends = stated.needs.kernel_depends;
    }
    for (const char* key : {"upstream", "source"}) {
        if (const Value* url = stated.document.find(key); url && !metadata.document.find(key)) {
            metadata.document.set(key, *url);
        }
    }
    // Other build systems do not read `[package]`, so it overrides the build's metadata.
    if (!stated.needs.predicate.is_null()) {
        metadata.needs.predicate = stated.needs.predicate;
    }
    if (const Value* additions = stated.document.find("khub")) {
        const Value* present = metadata.document.find("khub");
        Value extension = present != nullptr ? *present : Value::object();
        for (const Value& member : additions->members()) {
            extension.set(member.key(), member);
        }
        metadata.document.set("khub", extension);
    }
}

bool states_package(const LocalBuild& build, const KernelSource& source) {
    Metadata completed = *build.metadata;
    fill_from_source(completed, build, source);
    const auto extension = [](const Metadata& metadata) {
        const Value* member = metadata.document.find("khub");
        return member != nullptr ? *member : Value();
    };
    return completed.needs.predicate == build.metadata->needs.predicate &&
           extension(completed) == extension(*build.metadata);
}

std::string complete_metadata(const LocalBuild& build, const LocalRelease& release,
                              const DefaultLabels& defaults, const GateReport& report,
                              const Digest& digest) {
    Metadata metadata = build.metadata.value_or(Metadata{});
    if (release.source) {
        fill_from_source(metadata, build, *release.source);
    }
    fill(metadata.name, defaults.name);
    fill(metadata.version, defaults.version);
    fill(metadata.license, unstated_license);
    // `kernels` requires a backend even for a build that runs on every backend.
    fill(metadata.backend, build.name.backend.empty() ? host_kind : build.name.backend);
    fill(metadata.id, make_id(metadata, build, digest));
    fill(metadata.digest, digest);
    if (const auto measured = report.measured.find(build.variant);
        measured != report.measured.end()) {
        fill(metadata.needs.archs, measured->second.archs);
        if (measured->second.archs) {
            metadata.needs.without_machine_code = measured->second.without_machine_code;
        }
        raise_floors(metadata.needs.floors, measured->second.floors);
    }
    std::string text = metadata.to_text();
    const bool unchanged =
        build.metadata && parse_json(text, metadata_file) == build.metadata->document;
    return unchanged ? *build.metadata_text : text;
}

}  // namespace

LocalRelease LocalRelease::read(const fs::path& folder, Reporter& reporter) {
    LocalRelease release{.builds = {}, .source = KernelSource::find(folder)};
    release.builds = require_local_builds(folder);
    const fs::path parent =
        (fs::absolute(release.builds.parent) / "").lexically_normal().parent_path();
    if (!release.source && (parent.filename() == "build" || parent.filename() == "result")) {
        release.source = KernelSource::find(parent.parent_path());
    }
    for (const std::string& warning : release.source ? release.source->warnings : Strings{}) {
        reporter.warning(warning);
    }
    for (const std::string& entry : release.builds.skipped) {
        reporter.warning(fmt::format("`{}` is left out: it is not the name of a variant", entry));
    }
    return release;
}

std::optional<std::string> LocalRelease::name() const {
    for (const LocalBuild& build : builds.builds) {
        if (build.metadata && build.metadata->name) {
            return build.metadata->name;
        }
    }
    return source ? std::optional(source->manifest.name) : std::nullopt;
}

std::optional<int> LocalRelease::version() const {
    for (const LocalBuild& build : builds.builds) {
        if (build.metadata && build.metadata->version) {
            return build.metadata->version;
        }
    }
    return source ? std::optional(source->manifest.major_version()) : std::nullopt;
}

void check_local_signatures(GateReport& report, const LocalRelease& release, bool signing) {
    for (const LocalBuild& build : release.builds.builds) {
        if (!build.signature) {
            continue;
        }
        const auto fault = signature_fault(build);
        if (fault && !signing) {
            report.add({GateProblem::Severity::error, "signature", build.variant,
                        fmt::format("its signature is invalid: {}; sign it again, or remove `{}`",
                                    *fault, signature_file)});
        } else if (!fault && !build.metadata->digest) {
            report.add({GateProblem::Severity::warning, "signature", build.variant,
                        "its signed metadata has no digest, so the signature covers no file"});
        }
        if (!fault && release.source && !states_package(build, *release.source)) {
            report.add({GateProblem::Severity::warning, "signature", build.variant,
                        "its metadata was signed without what `[package]` of khub.toml says, so "
                        "that is not published"});
        }
    }
}

BuildLabel make_label(const LocalBuild& build, const LocalRelease& release,
                      const DefaultLabels& defaults, const GateReport& report, const Digest& digest,
                      const std::optional<PrivateKey>& key) {
    BuildLabel label;
    if (build.signature && !signature_fault(build)) {
        label = {.metadata = *build.metadata_text, .signature = build.signature};
    } else {
        label.metadata = complete_metadata(build, release, defaults, report, digest);
    }
    if (key && !is_signed_with(label.metadata, label.signature.value_or(""), key->public_key())) {
        label.signature = sigstore::sign_with_key(label.metadata, *key);
    }
    return label;
}

bool is_signed_with(std::string_view metadata, std::string_view signature, const PublicKey& key) {
    try {
        verify_with_keys(sigstore::Bundle::parse(signature), metadata, {key}, {});
        return true;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace khub
