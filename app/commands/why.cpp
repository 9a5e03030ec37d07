#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "install/chooser.hpp"
#include "install/prospect.hpp"
#include "install/refusal.hpp"
#include "install/sources.hpp"
#include "install/this_machine.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

Prospect prospect_of(Services& services, const Spec& spec, const Destination& destination) {
    const Machine& machine = destination.machine;
    if (!spec.is_folder) {
        const BuildChooser chooser(services, destination, {});
        return find_prospect(services, requirement_of(services, spec), machine, std::nullopt, true,
                             &chooser);
    }
    const Offer offer{.release = local_release(require_local_builds(spec.name), spec.name)};
    return {offer, rank_offer(services, offer, machine)};
}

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
    const Prospect prospect = prospect_of(services, spec, destination);
    const Release& release = prospect.offer.release;
    const Candidate* chosen = prospect.best();

    Value variants = Value::array();
    std::vector<Strings> rows;
    for (const Candidate& candidate : prospect.candidates) {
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
    if (prospect.passed_over) {
        console.warning(fmt::format("no build of `{}` fits, so this is a lower version",
                                    *prospect.passed_over));
    }
    console.prose(fmt::format("{} on {}", release.to_string(), machine.to_string()));
    console.table({}, rows);
    if (chosen == nullptr) {
        const Error error = no_build_error(release, prospect.candidates, machine);
        const Error refusal =
            error.with_code(Errc::no_matching_build)
                .with_hint(contains(error.hint(), "khub why") ? "" : error.hint());
        throw spec.is_folder ? refusal
                             : with_ways_on(services, refusal, release, machine, std::nullopt);
    }
    for (const std::string& unmet :
         unmet_dependencies(services, *release.find_build(chosen->variant), machine)) {
        console.warning(unmet);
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
