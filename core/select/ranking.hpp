#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.hpp"
#include "format/release.hpp"
#include "format/variant.hpp"
#include "select/machine.hpp"

namespace khub {

/// The plugins' judgement, as `Backends::judge` gives it.
using FitJudge = std::function<Fit(std::string_view variant, const BuildNeeds&, const Target&)>;

class Backends;

FitJudge plugin_judge(const Backends& backends);

/// A build, and whether it runs on a machine.
struct Candidate {
    std::string variant;
    /// Absent if the folder's name is not a valid variant; such a build is `no`.
    std::optional<VariantName> name;
    Judgement judgement;
    CodeMatch code = CodeMatch::unknown;
    /// What the target did not state and was assumed to be new enough.
    Strings assumptions;
    /// If the build runs on only some devices, a sentence for each of the other devices.
    Strings unfit_devices;

    [[nodiscard]] Verdict verdict() const { return judgement.verdict(); }
    [[nodiscard]] bool usable() const { return verdict() != Verdict::no; }
};

Candidate judge_build(const Build& build, const Machine& machine, const FitJudge& judge);

/// Sorts best first, so candidates that are `no` come last.
void sort_candidates(std::vector<Candidate>& candidates);

/// The variant that the `kernels` package would choose. That package looks only at names.
std::optional<std::string> choose_by_name(const Strings& variants, const Machine& machine);

/// Why no build fits, in few words.
struct Obstacles {
    /// One line for each kind of obstacle that the closest builds have.
    Strings lines;
    /// The smallest change of framework or toolkit with which a build would fit; may be empty.
    std::string nearest;
};

/// Every candidate must be `no`.
Obstacles summarize_obstacles(const std::vector<Candidate>& candidates, const Machine& machine);

}  // namespace khub
