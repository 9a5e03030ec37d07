#include "project/status.hpp"

#include <fmt/format.h>

#include "project_view.hpp"

namespace khub {
namespace {

using State = KernelFit::State;

std::string cell_text(const KernelFit& fit) {
    switch (fit.state) {
        case State::unused:
            return "-";
        case State::fits:
            return fit.variant + (fit.verdict == Verdict::unproven ? " (unproven)" : "") +
                   (fit.is_yanked ? " (yanked)" : "");
        case State::update:
            return "needs an update";
        case State::blocked:
            return "blocked";
        case State::unknown:
            break;
    }
    return "no build";
}

Value fit_json(const std::string& target, const KernelFit& fit) {
    const auto unless_empty = [](const std::string& text) { return text.empty() ? Value() : text; };
    return Value::object(
        {{"target", target},
         {"state", to_string(fit.state)},
         {"verdict", fit.state == State::unused ? Value() : to_string(fit.verdict)},
         {"variant", unless_empty(fit.variant)},
         {"yanked", fit.is_yanked},
         {"reasons", fit.reasons},
         {"fix", unless_empty(fit.fix)},
         {"update", fit.successor ? pin_json(*fit.successor) : Value()}});
}

void explain(Console& console, const Release& release, const std::string& target,
             const KernelFit& fit) {
    if (fit.reasons.empty()) {
        return;
    }
    console.line();
    console.line(fmt::format("{} on {}:", release.to_string(), target));
    for (const std::string& reason : fit.reasons) {
        console.prose("  " + reason);
    }
    if (fit.successor) {
        console.prose(fmt::format("  {} fits: run `{}`", describe_pin(*fit.successor), fit.fix));
    }
}

int run_status(Services& services, Console& console) {
    const ProjectStatus status = project_status(services, Project::require(services));
    Value kernels = Value::array();
    std::vector<Strings> rows;
    Strings blocked;
    for (const auto& [release, direct, fits, link] : status.kernels) {
        Value cells = Value::array();
        Strings& row = rows.emplace_back(Strings{release.repo.to_string(), describe_pin(release)});
        for (std::size_t column = 0; column < fits.size(); ++column) {
            cells.push_back(fit_json(status.targets[column], fits[column]));
            row.push_back(cell_text(fits[column]));
            if (fits[column].state == State::blocked) {
                add_unique(blocked, release.repo.to_string());
            }
        }
        kernels.push_back(Value::object(
            {{"kernel", release.repo.to_string()},
             {"version", release.version},
             {"revision", release.revision},
             {"commit", release.commit},
             {"direct", direct},
             {"link", link ? to_string(link->kind) : Value()},
             {"link_problem", link && !link->problem.empty() ? Value(link->problem) : Value()},
             {"targets", std::move(cells)}}));
    }
    console.result(Value::object({{"up_to_date", status.outdated.empty()},
                                  {"targets", status.targets},
                                  {"kernels", std::move(kernels)}}));
    Strings headings = {"Kernel", "Locked"};
    headings.insert(headings.end(), status.targets.begin(), status.targets.end());
    console.table(headings, rows);
    for (const KernelStatus& kernel : status.kernels) {
        for (std::size_t column = 0; column < kernel.fits.size(); ++column) {
            explain(console, kernel.release, status.targets[column], kernel.fits[column]);
        }
    }
    for (const KernelStatus& kernel : status.kernels) {
        // A link is missing on every machine that has not synced, or that does not get the kernel.
        if (kernel.link && kernel.link->kind > LinkState::Kind::missing) {
            console.warning(
                fmt::format("the environment does not match the lock for `{}`: {}; run `khub sync`",
                            kernel.release.to_string(), kernel.link->problem));
        }
    }
    if (!status.outdated.empty()) {
        console.warning(fmt::format("the lock is out of date ({}); run `khub lock`",
                                    join(status.outdated, "; ")));
    }
    if (status.hub_failure) {
        throw status.hub_failure->with_context("cannot tell whether an update would help");
    }
    if (!blocked.empty()) {
        throw Error(Errc::no_matching_build, "blocked by " + join(blocked, ", "))
            .with_hint(
                "wait for a release that fits and run this again, or stay with a target that fits");
    }
    return 0;
}

}  // namespace

void define_status(Command& root) {
    root.add("status", Section::projects,
             "Show how the lock fits each target, or one to upgrade to")
        .explain(
            "With `--target`, khub judges the lock for that machine and asks the hub whether an "
            "update would help. No file changes.")
        .example("khub status")
        .example("khub status --target h100,torch=2.14")
        .action = run_status;
}

}  // namespace khub
