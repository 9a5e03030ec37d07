#pragma once

#include "source/source.hpp"
#include "trust/policy.hpp"

namespace khub {

/// "`acme/gelu@2` (torch-cuda)".
std::string describe(const Release& release, const Build& build);

/// Throws `Errc::integrity`, with both values, where `expected` has a hash that `actual` differs
/// from.
void require_expected_hashes(const Release& release, const Build& expected, const Build& actual);

/// Holds one build against what was promised of it and against the trust policy, wherever its bytes
/// come from. Each method throws `Errc::integrity` or `Errc::untrusted`.
struct Verifier {
    const TrustPolicy& policy;
    Reporter& reporter;
    const Release& release;
    /// Its hashes and its signer are enforced, where it has them.
    const Build& expected;
    /// The other ids under which the kernel was asked for.
    std::vector<RepoId> asked_as;

    /// Returns the signer, or nothing where none is known or needed.
    [[nodiscard]] std::string check_signature(const std::optional<std::string>& metadata,
                                              const std::optional<std::string>& signature) const;
    /// For files that matched their digest when they were put in `folder`, and that `recorded`
    /// describes. Returns it with the signer that the policy now sees.
    [[nodiscard]] Build check_kept(Build recorded, const fs::path& folder) const;
    /// Also compares the files with their digest. The result is ready for `Staging::commit`.
    [[nodiscard]] Build check_staged(const StagedBuild& staged) const;
};

/// For a build, named by `subject`, that is in the cache without a receipt while khub is offline.
Error unverified_offline_error(std::string_view subject);

}  // namespace khub
