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
    /// Null when the file has no `[trust]` table.
    Value table;
    /// The folder that the table's paths are relative to.
    fs::path folder;
};

struct TrustOptions {
    /// The user's table, then the project's. Neither can loosen what the other requires or denies.
    std::vector<TrustSource> sources;
    /// `--trust`: allows every publisher. Required signers and denials still apply.
    bool trust_all = false;
    /// `--trusted-root`: replaces Sigstore's public root.
    std::optional<fs::path> trusted_root;
};

/// A kernel's real repository, and the other ids under which it was requested. The rules for all of
/// these ids apply, so that neither a redirect nor an edited lock can bypass a rule.
struct KernelIds {
    RepoId repo;
    std::vector<RepoId> asked_as;

    [[nodiscard]] std::vector<RepoId> all() const;
};

/// A build whose signature is to be judged.
struct SignedBuild {
    KernelIds kernel;
    /// As in `Release::revision`. For a branch `vN`, the signed version must be N.
    std::string revision;
    std::string variant;
    /// The bytes of `metadata.json` and of its signature, where the build has them.
    std::optional<std::string_view> metadata;
    std::optional<std::string_view> signature;
    /// `Build::signer` from a lock; empty without one.
    std::string locked_signer;
};

struct SignerCheck {
    /// For `Build::signer`: `key:HEX` or `SUBJECT via ISSUER`. Empty unless the signature is valid
    /// and the policy names its signer.
    std::string signer;
    Strings warnings;
};

/// Decides whose builds may be installed. The constructor reads no file. Thread-safe.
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
    /// Throws `Errc::untrusted` if `denial` finds a matching entry.
    void require_not_denied(const KernelIds& kernel, std::string_view commit,
                            const Build& build) const;

    /// Throws `Errc::integrity` for an invalid signature, and `Errc::untrusted` for a missing or
    /// uncheckable one where the policy requires a signer or the lock records one. The caller must
    /// also check the files against the digest, since only `metadata.json` is signed.
    ///
    /// Also throws `Errc::untrusted` for a licence that is not allowed. That check is made here so
    /// that every way of installing a build includes it.
    [[nodiscard]] SignerCheck check_signature(const SignedBuild& build) const;

    /// Whether a table has `licenses`.
    [[nodiscard]] bool limits_licenses() const;
    /// Why a table does not allow this licence, as the rest of a sentence that starts with the
    /// build's name.
    [[nodiscard]] std::optional<std::string> license_refusal(const std::string& license) const;

    /// Whether a `deny` entry needs the builds' files hashes.
    [[nodiscard]] bool denies_by_hash() const;

    /// Whether a table names any signer for this kernel.
    [[nodiscard]] bool names_signers(const RepoId& repo) const;

    /// Whether a table requires a signer for this kernel.
    [[nodiscard]] bool requires_signer(const RepoId& repo) const;

    /// A string that changes whenever `check_signature` might give another answer for this kernel,
    /// so that answers can be cached. Reads the files that the kernel's rules name.
    [[nodiscard]] std::string fingerprint(const KernelIds& kernel) const;

private:
    struct State;
    std::shared_ptr<const State> state_;
};

/// `denial` is the sentence that `TrustPolicy::denial` gave.
Error denial_error(const RepoId& repo, std::string_view commit, std::string_view variant,
                   std::string_view denial);

/// The error for a publisher that is not trusted, with a hint on how to allow it.
Error untrusted_publisher(const RepoId& repo);

}  // namespace khub
