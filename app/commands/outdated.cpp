#include "project/outdated.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "project/lock_files.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

Value version_json(const Release& release) {
    return Value::object({{"version", release.version}, {"commit", release.commit}});
}

Value updates_json(const KernelUpdates& kernel) {
    Value held_back = Value::array();
    for (const HeldBack& held : kernel.held_back) {
        held_back.push_back(
            version_json(held.release).set("target", held.target).set("reasons", held.reasons));
    }
    return Value::object({{"kernel", kernel.current.repo.to_string()},
                          {"direct", kernel.direct},
                          {"outdated", kernel.is_outdated()},
                          {"current", version_json(kernel.current)},
                          {"wanted", kernel.wanted ? version_json(*kernel.wanted) : Value()},
                          {"latest", version_json(kernel.latest)},
                          {"held_back", held_back},
                          {"problem", kernel.problem.empty() ? Value() : Value(kernel.problem)}});
}

void explain_updates(Console& console, const KernelUpdates& kernel) {
    if (!kernel.problem.empty()) {
        console.line();
        console.prose(fmt::format("`khub update` would fail for {}: {}",
                                  kernel.current.repo.to_string(), kernel.problem));
    }
    for (const HeldBack& held : kernel.held_back) {
        console.line();
        console.line(
            fmt::format("{} {} {}:", held.release.repo.to_string(), describe_pin(held.release),
                        held.target ? "is held back by " + *held.target : "cannot be used"));
        for (const std::string& reason : held.reasons) {
            console.prose("  " + reason);
        }
    }
}

void suggest_updates(Console& console, const std::vector<KernelUpdates>& kernels) {
    bool can_update = false;
    Strings specs;
    for (const KernelUpdates& kernel : kernels) {
        const Release& wanted = kernel.wanted ? *kernel.wanted : kernel.current;
        can_update |= wanted.commit != kernel.current.commit;
        if (kernel.direct && kernel.latest.commit != wanted.commit) {
            specs.push_back(kernel.latest.to_string());
        }
    }
    if (can_update) {
        console.note("Run `khub update` to take the wanted releases");
    }
    if (!specs.empty()) {
        console.note(fmt::format("Run `khub add {}` to ask for the latest", shell_join(specs)));
    }
    if (std::ranges::none_of(kernels, [](const KernelUpdates& kernel) {
            return kernel.is_outdated() || !kernel.problem.empty();
        })) {
        console.note("No newer release fits");
    }
}

int run_outdated(Services& services, Console& console) {
    if (!services.flags().targets.empty()) {
        throw Error(Errc::usage, "`khub outdated` is about the project's own targets")
            .with_hint("run `khub status --target SPEC` to ask about another machine");
    }
    const std::vector<KernelUpdates> kernels = find_updates(services, Project::require(services));
    Value list = Value::array();
    std::vector<Strings> rows;
    for (const KernelUpdates& kernel : kernels) {
        list.push_back(updates_json(kernel));
        rows.push_back({kernel.current.repo.to_string(), describe_pin(kernel.current),
                        kernel.wanted ? describe_pin(*kernel.wanted) : "-",
                        describe_pin(kernel.latest)});
    }
    console.result(Value::object({{"kernels", list}}));
    if (!rows.empty()) {
        console.table({"Kernel", "Current", "Wanted", "Latest"}, rows);
    }
    for (const KernelUpdates& kernel : kernels) {
        explain_updates(console, kernel);
    }
    suggest_updates(console, kernels);
    return 0;
}

}  // namespace

void define_outdated(Command& root) {
    root.add("outdated", Section::projects, "Show newer releases, and what holds them back")
        .explain(
            "For each locked kernel: what `khub update` would take, and the newest version that "
            "fits all of the project's targets. No file changes.")
        .example("khub outdated")
        .example("khub outdated --json")
        .action = run_outdated;
}

}  // namespace khub
