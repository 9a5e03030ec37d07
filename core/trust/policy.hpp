#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "format/release.hpp"

namespace khub {

/// One `[trust]` table.
struct TrustSource {
    /// Null when the file has none.
    Value table;
    /// What its paths are relative to.
    fs::path folder;
};

struct TrustOptions {
    /// The user's, then the project's. Neither can loosen what the other requires or denies.
    std::vector<TrustSource> sources;
    /// `--trust`: allows every publisher. Signers and denials still hold.
    bool trust_all = false;
    /// `--trusted-root`: replaces Sigstore's public root.
    std::optional<fs::path> trusted_root;
};

/// A kernel's real repository, and the other ids under which it was asked for. The rules for each
/// of them hold, so that neither a redirect nor an edited lock can lead past one.
struct KernelIds {
    RepoId repo;
    std::vector<RepoId> asked_as;

    [[nodiscard]] std::vector<RepoId> all() const;
};

/// A build whose signature is to be judged.
struct SignedBuild {
    KernelIds kernel;
    /// As `Release::revision`. On `vN` the signed version must be N.
    std::string revision;
    std::string variant;
    /// The bytes of `metadata.json` and of its signature, where the build has them.
    std::optional<std::string_view> metadata;
    std::optional<std::string_view> signature;
    /// `Build::signer` from a lock; empty without one.
    std::string locked_signer;
};

struct SignerCheck {
    /// For `Build::signer`: `key:HEX` or `SUBJECT via ISSUER`. Empty unless the policy knows the
    /// signer and the signature holds.
    std::string signer;
    Strings warnings;
};

/// Whose builds may be installed. Making one reads no file, and any thread may use it.
class TrustPolicy {
public:
    /// Throws `Errc::invalid_input` for a bad table.
    explicit TrustPolicy(const TrustOptions& options = {});

    /// Whether a table lists the owner or the kernel, or `--trust` was given.
    [[nodiscard]] bool allows_publisher(const RepoId& repo) const;

    /// Why a `deny` entry forbids this build, as a sentence. Reads the build's variant and, if it
    /// is known, its files hash.
    [[nodiscard]] std::optional<std::string> denial(const KernelIds& kernel,
                                                    std::string_view commit,
                                                    const Build& build) const;
    /// Throws `Errc::untrusted` where there is a denial.
    void require_not_denied(const KernelIds& kernel, std::string_view commit,
                            const Build& build) const;

    /// Throws `Errc::integrity` for an invalid signature, and `Errc::untrusted` for a missing or
    /// uncheckable one where the policy requires a signer or the lock records one. The caller must
    /// also check the files against the digest, since only `metadata.json` is signed.
    ///
    /// A licence that is not allowed is `Errc::untrusted` too, so that no way in can forget it.
    [[nodiscard]] SignerCheck check_signature(const SignedBuild& build) const;

    /// Whether a table has `licenses`.
    [[nodiscard]] bool limits_licenses() const;
    /// Why a table does not allow a build with this licence, as a sentence without its subject.
    [[nodiscard]] std::optional<std::string> license_refusal(const std::string& license) const;

    /// Whether a `deny` entry needs the builds' files hashes.
    [[nodiscard]] bool denies_by_hash() const;

    /// Whether a table requires a signer for this kernel.
    [[nodiscard]] bool requires_signer(const RepoId& repo) const;

    /// Changes whenever `check_signature` might answer otherwise for this kernel, so that an
    /// earlier answer can be kept beside it. Reads the files that the kernel's rules name.
    [[nodiscard]] std::string fingerprint(const KernelIds& kernel) const;

private:
    struct State;
    std::shared_ptr<const State> state_;
};

/// `denial` is the sentence that `TrustPolicy::denial` gave.
Error denial_error(const RepoId& repo, std::string_view commit, std::string_view variant,
                   std::string_view denial);

/// The refusal for a publisher that nothing allows, with the ways on.
Error untrusted_publisher(const RepoId& repo);

}  // namespace khub
