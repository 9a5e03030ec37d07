#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trust/policy.hpp"
#include "trust/sigstore/certificate.hpp"

namespace khub {

/// Whether a pattern such as `acme/*` covers the kernel. Letter case does not count, as on the Hub.
bool pattern_covers(std::string_view pattern, const RepoId& repo);

/// An entry of `signers`: a key, a keyless identity, or only a requirement that some known signer
/// has signed.
struct SignerRule {
    std::string kernels;
    bool required = false;
    /// The public key's file, or empty.
    fs::path key;
    /// Empty unless the signer is keyless. `repository`, `identity` and `workflows` are ignored
    /// when empty.
    std::string issuer;
    std::string repository;
    std::string identity;
    /// Patterns, of which the signing workflow must match one.
    Strings workflows;

    [[nodiscard]] bool names_signer() const { return !key.empty() || !issuer.empty(); }
    [[nodiscard]] bool accepts(const sigstore::Identity& signer) const;
};

/// An entry of `deny`. An empty field matches everything.
struct DenyRule {
    std::string kernels;
    std::string commit;
    std::string variants;
    std::string files_hash;
    std::string reason;
    /// The file that has this entry.
    std::string origin;

    [[nodiscard]] bool matches(const RepoId& repo, std::string_view at_commit,
                               const Build& build) const;
};

/// A `[trust]` table.
struct TrustTable {
    /// Patterns over `owner/name`.
    Strings publishers;
    std::vector<SignerRule> signers;
    std::vector<DenyRule> denials;
    /// If absent, every licence is allowed. If empty, none is.
    std::optional<Strings> licenses;
    /// The file that lists `licenses`.
    std::string licenses_origin;
    /// Applies only to this table's signers, so that a project's root cannot vouch for the user's
    /// signers.
    std::optional<fs::path> trusted_root;

    /// Throws `Errc::invalid_input`. Reads no file.
    static TrustTable read(const TrustSource& source);
    /// The rules that always apply: kernels-community's workflows are signers for that namespace.
    static TrustTable built_in();

    [[nodiscard]] std::vector<SignerRule> signers_for(const RepoId& repo) const;
};

}  // namespace khub
