#include <fmt/format.h>

#include "author/kernel_test.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

int run_test(const TestRequest& request, Services& services, Console& console) {
    if (request.timeout_seconds < 1) {
        throw Error(Errc::usage, "`--timeout` must be at least 1");
    }
    const TestReport report = test_kernel(services, request);
    console.result(report.to_value());
    std::vector<TestOutcome> outcomes = report.operations;
    if (report.project_tests) {
        outcomes.emplace_back(*report.project_tests).name = "tests/";
    }
    std::vector<Strings> rows;
    Strings faults;
    bool any_passed = false;
    for (const TestOutcome& outcome : outcomes) {
        rows.push_back({outcome.name, outcome.status, outcome.detail});
        any_passed |= outcome.status == "passed";
        if (outcome.is_fault()) {
            faults.push_back(outcome.name);
        }
    }
    console.line(fmt::format("{} ({})", report.kernel, report.variant));
    if (!rows.empty()) {
        console.table({"Operation", "Result", "Detail"}, rows);
    }
    if (!faults.empty()) {
        throw Error(Errc::failure,
                    fmt::format("`{}` did not pass: {}", report.kernel, join(faults, ", ")))
            .with_hint(
                "after a fix, run `khub build` and test again; `-v` shows all that Python printed");
    }
    if (!any_passed) {
        console.warning("the build loads, but nothing was run: no builtin, and no test of its own");
    }
    return 0;
}

}  // namespace

void define_test(Command& root) {
    const auto request = std::make_shared<TestRequest>();
    root.add("test", Section::authors,
             "Run a build against reference implementations, and its tests")
        .example("khub test")
        .example("khub test activation")
        .argument("SPEC", &request->subject, "A kernel, or a folder of builds (default: .)")
        .option("--seed", "N", &request->seed, "For the random inputs (default: 0)")
        .option("--timeout", "SECONDS", &request->timeout_seconds,
                "The time for loading, and for each operation (default: 300)")
        .flag("--no-project-tests", request->no_project_tests, "Leave out the folder's own tests")
        .runs(request, run_test);
}

}  // namespace khub
