#pragma once

#include <optional>
#include <string>

#include "author/build/kernel_source.hpp"
#include "author/gate/gate.hpp"
#include "store/local_builds.hpp"
#include "trust/keys.hpp"

namespace khub {

/// Local builds, and their source if it is available.
struct LocalRelease {
    LocalBuilds builds;
    std::optional<KernelSource> source;

    /// Throws `Errc::invalid_input` if `folder` has no builds.
    static LocalRelease read(const fs::path& folder, Reporter& reporter);

    [[nodiscard]] const KernelSource* source_or_null() const { return source ? &*source : nullptr; }
    /// From the builds' metadata, else from the manifest.
    [[nodiscard]] std::optional<std::string> name() const;
    [[nodiscard]] std::optional<int> version() const;
};

/// The values written into metadata if neither the metadata nor a manifest has them.
struct DefaultLabels {
    std::string name;
    int version = 1;
};

/// A build's `metadata.json` and its signature, as they are to be published.
struct BuildLabel {
    std::string metadata;
    std::optional<std::string> signature;
};

/// Reports problems with the builds' existing signatures. With `signing`, an invalid signature is
/// not a problem, because it will be replaced.
void check_local_signatures(GateReport& report, const LocalRelease& release, bool signing);

/// Completes the metadata with the fields that `kernels` needs, the digest and the measurements.
/// Signed metadata is left unchanged. If there is a key, the result is signed with it.
BuildLabel make_label(const LocalBuild& build, const LocalRelease& release,
                      const DefaultLabels& defaults, const GateReport& report, const Digest& digest,
                      const std::optional<PrivateKey>& key);

/// Whether `signature` is this key's signature of `metadata`.
bool is_signed_with(std::string_view metadata, std::string_view signature, const PublicKey& key);

}  // namespace khub
