#include <fmt/format.h>

#include <algorithm>

#include "command.hpp"
#include "console.hpp"
#include "install/spec_planner.hpp"
#include "install/this_machine.hpp"

#include "select/refusal.hpp"

namespace khub {
namespace {

Strings reasons_of(const Candidate& candidate) {
    Strings reasons = candidate.judgement.texts(candidate.verdict());
    for (const std::string& device : candidate.unfit_devices) {
        reasons.push_back("not on " + device);
    }
    for (const std::string& assumption : candidate.usable() ? candidate.assumptions : Strings()) {
        reasons.push_back("assuming that " + assumption);
    }
    return reasons;
}

int run_why(const std::string& text, Services& services, Console& console) {
    const Spec spec = Spec::parse(text);
    const Destination destination = find_destination(services);
    const Machine& machine = destination.machine;
    SpecPlanner planning(services, destination);
    planning.want(spec);
    planning.planner.request.detail = Detail::metadata;
    const Plan plan = planning.plan();
    const Answer& answer = plan.answers.front();
    const Choice& choice = plan.outcome(answer);
    if (!choice.known) {
        throw planning.explain(plan, answer);
    }
    const Release& release = choice.release();
    const Candidate* chosen = choice.chosen ? &choice.build() : nullptr;
    std::vector<const Candidate*> candidates;
    for (const Candidate& candidate : choice.builds) {
        candidates.push_back(&candidate);
    }
    std::ranges::stable_partition(candidates, &Candidate::usable);

    Value variants = Value::array();
    std::vector<Strings> rows;
    for (const Candidate* one : candidates) {
        const Candidate& candidate = *one;
        const Strings reasons = reasons_of(candidate);
        variants.push_back(Value::object({{"name", candidate.variant},
                                          {"verdict", to_string(candidate.verdict())},
                                          {"reasons", reasons}}));
        rows.push_back({(&candidate == chosen ? "* " : "  ") + candidate.variant,
                        std::string(to_string(candidate.verdict())), join(reasons, "; ")});
    }
    console.result(Value::object({{"kernel", release.repo.to_string()},
                                  {"version", release.version},
                                  {"commit", spec.is_folder ? Value() : Value(release.commit)},
                                  {"chosen", chosen != nullptr ? Value(chosen->variant) : Value()},
                                  {"variants", variants}}));
    if (chosen != nullptr && !answer.rejected.empty()) {
        console.warning(fmt::format("no build of `{}` fits, so this is a lower version",
                                    plan.choices[answer.rejected.front()].release().to_string()));
    }
    console.prose(fmt::format("{} on {}", release.to_string(), machine.to_string()));
    console.table({}, rows);
    if (chosen == nullptr) {
        for (const Choice* one = &choice; one->refusal == Refusal::dependency;
             one = &plan.choices[one->culprit]) {
            console.warning(describe_unmet(plan, plan.machines, plan.choices[one->culprit].asked,
                                           one->culprit));
        }
        const Error error = planning.explain(plan, answer);
        throw error.code() == Errc::link_check ? error.with_code(Errc::no_matching_build) : error;
    }
    return 0;
}

}  // namespace

void define_why(Command& root) {
    auto spec = std::make_shared<std::string>();
    root.add("why", Section::using_kernels,
             "Say which build would be installed, and why not the others")
        .example("khub why flash-attn")
        .example("khub why activation@1 --target amd/mi300x,torch=2.13,rocm=7.2")
        .argument("SPEC", spec.get(), "[owner/]name[@VERSION], or ./FOLDER")
        .required()
        .runs(spec, run_why);
}

}  // namespace khub
