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
    /// Absent for a folder whose name is no variant's; such a build is `no`.
    std::optional<VariantName> name;
    Judgement judgement;
    CodeMatch code = CodeMatch::unknown;
    /// What the target left out and was taken to be new enough.
    Strings assumptions;
    /// A sentence for each device that it does not run on, although it runs on others.
    Strings unfit_devices;

    [[nodiscard]] Verdict verdict() const { return judgement.verdict(); }
    [[nodiscard]] bool usable() const { return verdict() != Verdict::no; }
};

Candidate judge_build(const Build& build, const Machine& machine, const FitJudge& judge);

/// Best first, so those that are `no` come last.
void sort_candidates(std::vector<Candidate>& candidates);

/// The folder that the `kernels` package takes, which goes by names alone.
std::optional<std::string> choose_by_name(const Strings& variants, const Machine& machine);

/// Why no build fits, in few words.
struct Obstacles {
    /// One for each kind of obstacle that stands before the nearest builds.
    Strings lines;
    /// The smallest change of framework or toolkit with which a build would fit; may be empty.
    std::string nearest;
};

/// For candidates that are all `no`.
Obstacles summarize_obstacles(const std::vector<Candidate>& candidates, const Machine& machine);

}  // namespace khub
