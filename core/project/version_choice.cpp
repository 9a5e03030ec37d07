#include "project/version_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "install/refusal.hpp"
#include "select/name_rules.hpp"
#include "select/obstacles.hpp"

namespace khub {
namespace {

void note_refusal(VersionChoice& choice, const Pin& pin, const Machine* machine) {
    for (const auto& [variant, refusal] : pin.refusals) {
        if (!choice.refusal && (machine == nullptr || name_may_fit(variant, *machine))) {
            choice.refusal = refusal;
        }
    }
}

/// A denial is a matter of trust, and is reported as an install reports it.
void note_denial(Services& services, VersionChoice& choice, const Pin& pin,
                 const Machine& machine) {
    const Error error =
        no_build_error(pin.release(), rank_offer(services, pin.offer, machine), machine);
    if (!choice.refusal && error.code() == Errc::untrusted) {
        choice.refusal = error;
    }
}

std::string why_empty(const Pin& pin) {
    const Release& release = pin.release();
    return release.builds.empty() ? fmt::format("`{}` has no builds", release.to_string())
                                  : fmt::format("`{}` has no usable build: {}", release.to_string(),
                                                pin.why_left_out(release.builds.front()));
}

class DenialSearch {
public:
    DenialSearch(Services& services, PinSource& source) : services_(services), source_(source) {}

    std::optional<Denial> of_release(const PinPtr& pin) {
        const Release release = pin->for_lock();
        // A cycle finds the empty entry that is made here.
        const auto [entry, is_new] = known_.try_emplace(release.to_string());
        if (!is_new) {
            return entry->second;
        }
        std::optional<Denial> denial;
        for (const Build& build : release.builds) {
            denial = of_build(pin, build);
            if (!denial) {
                break;
            }
        }
        return entry->second = denial;
    }

private:
    std::optional<Denial> of_build(const PinPtr& pin, const Build& build) {
        const Release& release = pin->release();
        try {
            services_.trust().require_not_denied(release.repo, release.commit, build);
        } catch (const Error& error) {
            return Denial{pin, error};
        }
        for (const PinPtr& dependency : source_.for_dependencies(build, *pin)) {
            if (auto denial = of_release(dependency)) {
                return denial;
            }
        }
        return std::nullopt;
    }

    Services& services_;
    PinSource& source_;
    std::map<std::string, std::optional<Denial>> known_;
};

}  // namespace

std::optional<Denial> find_total_denial(Services& services, PinSource& source, const PinPtr& pin) {
    return DenialSearch(services, source).of_release(pin);
}

ReleaseFit fit_release(Services& services, PinSource& source, const PinPtr& pin,
                       const Machine& machine) {
    ReleaseFit fit;
    fit.verdict = Verdict::yes;
    std::vector<PinPtr> waiting{pin};
    Strings seen{pin->release().to_string()};
    for (std::size_t next = 0; next < waiting.size(); ++next) {
        const PinPtr current = waiting[next];
        const Release& release = current->release();
        const std::string subject =
            next == 0 ? "" : fmt::format("its dependency `{}`: ", release.to_string());
        const std::vector<Candidate> ranked = rank_offer(services, current->offer, machine);
        if (ranked.empty() || !ranked.front().usable()) {
            Obstacles obstacles = ranked.empty() ? Obstacles{{"it has no builds"}, ""}
                                                 : summarize_obstacles(ranked, machine);
            for (std::string& line : obstacles.lines) {
                line.insert(0, subject);
            }
            return {Verdict::no, "", std::move(obstacles.lines), current, obstacles.nearest};
        }
        const Candidate& best = ranked.front();
        fit.variant = next == 0 ? best.variant : fit.variant;
        fit.verdict = std::max(fit.verdict, best.verdict());
        for (const std::string& reason : best.judgement.texts(Verdict::unproven)) {
            add_unique(fit.reasons, subject + reason);
        }
        for (PinPtr& dependency :
             source.for_dependencies(*release.find_build(best.variant), *current)) {
            if (std::string label = dependency->release().to_string(); !contains(seen, label)) {
                seen.push_back(std::move(label));
                waiting.push_back(std::move(dependency));
            }
        }
    }
    return fit;
}

VersionChoice choose_version(Services& services, PinSource& source, const Requirement& requirement,
                             const std::optional<std::string>& hub_name,
                             const std::vector<NamedMachine>& machines) {
    VersionChoice choice;
    Strings left_out;
    for (std::size_t rank = 0;; ++rank) {
        const PinPtr pin = source.offered(requirement, hub_name, rank);
        if (!pin) {
            return choice;
        }
        if (pin->for_lock().builds.empty()) {
            note_refusal(choice, *pin, nullptr);
            choice.gaps.push_back(why_empty(*pin));
            continue;
        }
        choice.saw_builds = true;
        // Where there is a machine, its ranking finds the denials.
        if (const auto denial =
                machines.empty() ? find_total_denial(services, source, pin) : std::nullopt) {
            choice.gaps.push_back(denial->error.message());
            choice.refusal = choice.refusal.value_or(denial->error);
            if (denial->culprit->is_kept()) {
                choice.obstructing = denial->culprit;
                return choice;
            }
            continue;
        }
        const std::string label = pin->release().to_string();
        const std::size_t earlier_gaps = choice.gaps.size();
        for (const auto& [name, machine] : machines) {
            const ReleaseFit fit = fit_release(services, source, pin, machine);
            if (fit.verdict == Verdict::no) {
                choice.gaps.push_back(fmt::format("`{}` has no build for {}: {}", label, name,
                                                  join(fit.reasons, "; ")));
                add_unique(left_out, name);
                note_refusal(choice, *fit.culprit, &machine);
                note_denial(services, choice, *fit.culprit, machine);
                if (fit.culprit->is_kept() && !choice.obstructing) {
                    choice.obstructing = fit.culprit;
                }
            } else if (fit.verdict == Verdict::unproven && contains(left_out, name)) {
                choice.gaps.push_back(fmt::format("`{}` is older, and unproven for {}: {}", label,
                                                  name, join(fit.reasons, "; ")));
            }
        }
        if (choice.gaps.size() == earlier_gaps) {
            choice.pin = pin;
            return choice;
        }
    }
}

}  // namespace khub
