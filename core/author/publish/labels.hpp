#pragma once

#include <optional>
#include <string>

#include "author/build/kernel_source.hpp"
#include "author/gate/gate.hpp"
#include "store/local_builds.hpp"
#include "trust/keys.hpp"

namespace khub {

/// Builds on this machine, and the source that they came from where that is at hand.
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

/// What is written into metadata where neither it nor a manifest says otherwise.
struct DefaultLabels {
    std::string name;
    int version = 1;
};

/// A build's `metadata.json` and its signature, as they are to be published.
struct BuildLabel {
    std::string metadata;
    std::optional<std::string> signature;
};

/// Adds the problems of signatures that the builds already have. One that is about to be replaced
/// (`signing`) is none.
void check_local_signatures(GateReport& report, const LocalRelease& release, bool signing);

/// Completes the metadata with all that `kernels` needs, the digest and what was measured. Signed
/// metadata stays as it is. With a key, the result is signed by it.
BuildLabel make_label(const LocalBuild& build, const LocalRelease& release,
                      const DefaultLabels& defaults, const GateReport& report, const Digest& digest,
                      const std::optional<PrivateKey>& key);

/// Whether `signature` is this key's for `metadata`.
bool is_signed_with(std::string_view metadata, std::string_view signature, const PublicKey& key);

}  // namespace khub
