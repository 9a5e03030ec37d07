#include "author/publish/yank.hpp"

#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"

#include "install/spec_planner.hpp"

namespace khub {
namespace {

struct YankOptions {
    std::string spec;
    YankRequest request;
};

void require_sensible(const Spec& spec, const YankRequest& request) {
    if (spec.is_folder) {
        throw Error(Errc::usage, "only a published kernel can be yanked, not a folder");
    }
    if (request.undo && (request.use || !request.reason.empty())) {
        throw Error(Errc::usage, "`--undo` takes neither `--reason` nor `--use`");
    }
    if (!request.undo && trim(request.reason).empty()) {
        throw Error(Errc::usage, "a yank needs a reason, which its users will see")
            .with_hint("add `--reason TEXT`");
    }
}

int run_yank(const YankOptions& options, Services& services, Console& console) {
    const Spec spec = Spec::parse(options.spec);
    require_sensible(spec, options.request);
    YankRequest request = options.request;
    request.kernel = requirement_of(services, spec);
    const YankOutcome outcome = yank_builds(request, services.hub(), console);

    const std::string kernel = request.kernel.repo.to_string();
    const auto& pull_request = outcome.advisories.pull_request;
    const char* done = request.undo ? "Restored" : "Yanked";
    const char* proposed = request.undo ? "Proposed to restore" : "Proposed to yank";
    console.prose(fmt::format("{} {} of {} at {}", pull_request ? proposed : done,
                              count_of(outcome.yanks.size(), "build"), kernel, outcome.commit));
    Value builds = Value::array();
    for (const Yank& yank : outcome.yanks) {
        builds.push_back(
            Value::object({{"variant", yank.variant}, {"reason", yank.reason}, {"use", yank.use}}));
        const bool recommends = yank.use && !request.undo;
        console.prose(fmt::format("  {}{}", yank.variant,
                                  recommends ? fmt::format(" (last good: {})", *yank.use) : ""));
    }
    if (!request.undo && !pull_request) {
        console.note(
            "New installs skip them; projects that have locked them hear of it from `khub audit`");
    }
    if (pull_request) {
        console.line("Pull request: " + *pull_request);
    }
    console.result(Value::object({{"kernel", kernel},
                                  {"commit", outcome.commit},
                                  {request.undo ? "restored" : "yanked", builds},
                                  {"changed", outcome.advisories.changed},
                                  {"pull_request", pull_request}}));
    return 0;
}

}  // namespace

void define_yank(Command& root) {
    const auto options = std::make_shared<YankOptions>();
    YankRequest& request = options->request;
    root.add("yank", Section::authors, "Withdraw published builds, without deleting them")
        .explain(
            "New installs and new pins skip a yanked build. A project that has locked it still "
            "installs it, and hears of the yank from `khub audit` or with its next download.")
        .example("khub yank acme/gelu@2 --variant '*-cu130-*' --reason 'wrong results on sm_90'")
        .example("khub yank acme/gelu@2 --undo")
        .argument("SPEC", &options->spec, "The release: OWNER/NAME@N or OWNER/NAME@rev:COMMIT")
        .required()
        .option("--variant", "GLOB", &request.variants, "Only the builds that match")
        .option("--reason", "TEXT", &request.reason, "What users are told")
        .option("--use", "COMMIT", &request.use, "What to recommend (default: the last good build)")
        .flag("--undo", request.undo, "Take a yank back")
        .flag("--create-pr", request.create_pr, "Open a pull request, and move no branch")
        .runs(options, run_yank);
}

}  // namespace khub
