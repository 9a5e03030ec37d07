#pragma once

#include <span>

#include "select/plan.hpp"
#include "select/ranking.hpp"

// Error messages and explanations for a plan's refusals.

namespace khub {

inline constexpr std::size_t max_kernel_redirects = 8;

/// The error for a refused choice, or for the dependency that caused the refusal. The error has no
/// hint if the builds suggest no remedy.
Error refusal_error(const Plan& plan, const Choice& choice);

/// If no build fits and the error has no hint, adds a hint to run `khub why`.
Error with_why_hint(const Error& error, const Plan& plan, const Answer& answer);

/// A refusal in a few lines, for a table or a list of gaps.
Obstacles refusal_lines(const Plan& plan, const Choice& choice);

/// Why a choice's verdict is not `yes`, its dependencies included.
Strings reasons_for(const Plan& plan, const Choice& choice);

/// Whether the trust policy refuses the publisher, or is all that rules out one of the builds.
bool is_distrusted(const Choice& choice);
/// Like `is_distrusted`, but a yank counts too.
bool is_withheld(const Choice& choice);

// Helpers for `select`.

/// "it needs `acme/base@1`, but ...", for the refused choice at `index`.
std::string describe_unmet(const Plan& plan, std::span<const Machine> machines,
                           const Requirement& dependency, std::size_t index);
/// The `needed_by` of this choice's dependencies.
std::string chain_through(const Choice& choice);
Error no_version_error(const Listing& listing, const Requirement& requirement);
Error redirect_loop_error(const std::vector<RepoId>& chain);

}  // namespace khub
