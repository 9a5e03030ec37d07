#pragma once

#include <span>

#include "select/plan.hpp"
#include "select/ranking.hpp"

// The words for a plan's refusals.

namespace khub {

inline constexpr std::size_t max_kernel_redirects = 8;

/// The error for a refused choice, or for the dependency that it is refused for. Where the builds
/// suggest no way on, it has no hint.
Error refusal_error(const Plan& plan, const Choice& choice);

/// Gives such an error, if it has no hint, the one to run `khub why`.
Error with_why_hint(const Error& error, const Plan& plan, const Answer& answer);

/// A refusal in a few lines, for a table or a list of gaps.
Obstacles refusal_lines(const Plan& plan, const Choice& choice);

/// Why a choice's verdict is not `yes`, its dependencies included.
Strings reasons_for(const Plan& plan, const Choice& choice);

/// Whether a build would be taken if the trust policy were not in the way.
bool is_distrusted(const Choice& choice);
/// The same for the policy or a yank.
bool is_withheld(const Choice& choice);

// For `select`.

/// "it needs `acme/base@1`, but ...", for the refused choice at `index`.
std::string describe_unmet(const Plan& plan, std::span<const Machine> machines,
                           const Requirement& dependency, std::size_t index);
/// The `needed_by` of this choice's dependencies.
std::string chain_through(const Choice& choice);
Error no_version_error(const Listing& listing, const Requirement& requirement);
Error redirect_loop_error(const std::vector<RepoId>& chain);

}  // namespace khub
