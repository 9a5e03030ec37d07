#pragma once

#include "source/source.hpp"
#include "trust/policy.hpp"

namespace khub {

/// Names a build for messages, such as "`acme/gelu@2` (torch-cuda)".
std::string describe(const Release& release, const Build& build);

/// Throws `Errc::integrity`, showing both values, if `actual` differs from a hash that is set in
/// `expected`.
void require_expected_hashes(const Release& release, const Build& expected, const Build& actual);

/// Checks one build from any source against its expected hashes and the trust policy. Each method
/// throws `Errc::integrity` or `Errc::untrusted`.
struct Verifier {
    const TrustPolicy& policy;
    Reporter& reporter;
    const Release& release;
    /// The hashes and the signer to enforce. Empty fields are not checked.
    const Build& expected;
    /// The other ids under which the kernel was asked for.
    std::vector<RepoId> asked_as;

    /// Returns the signer, or an empty string if no signer is known or needed.
    [[nodiscard]] std::string check_signature(const std::optional<std::string>& metadata,
                                              const std::optional<std::string>& signature) const;
    /// Checks a build in `folder` whose files already matched their digest and are described by
    /// `recorded`. Returns `recorded` with the signer that the current policy accepts.
    [[nodiscard]] Build check_kept(Build recorded, const fs::path& folder) const;
    /// Like `check_kept`, but also compares the files with their digest. The result is ready for
    /// `Staging::commit`.
    [[nodiscard]] Build check_staged(const StagedBuild& staged) const;
};

/// The error for a cached build, named by `subject`, that has no receipt and cannot be verified
/// offline.
Error unverified_offline_error(std::string_view subject);

}  // namespace khub
