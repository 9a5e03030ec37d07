#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "install/diagnosis.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

int run_doctor(Services& services, Console& console) {
    // The diagnosis lists what would otherwise be warnings along the way.
    Reporter silence;
    Services quiet(services.flags(), silence);
    const Diagnosis diagnosis = diagnose(quiet);

    Value findings = Value::array();
    std::vector<Strings> rows;
    for (const auto& [subject, value, source] : diagnosis.findings) {
        findings.push_back(Value::object({{"subject", subject},
                                          {"value", value},
                                          {"source", source.empty() ? Value() : Value(source)}}));
        rows.push_back({subject, source.empty() ? value : fmt::format("{} [{}]", value, source)});
    }
    console.table({}, rows);
    Value problems = Value::array();
    for (const auto& [subject, message, fix] : diagnosis.problems) {
        problems.push_back(
            Value::object({{"subject", subject}, {"message", message}, {"fix", fix}}));
        console.prose(fmt::format("\nproblem: {}: {}{}", subject, message,
                                  fix.empty() ? "" : "\n  fix: " + fix));
    }
    console.result(Value::object({{"findings", findings}, {"problems", problems}}));
    if (diagnosis.problems.empty()) {
        console.line("\nNo problems found");
    }
    return diagnosis.problems.empty() ? 0 : 1;
}

}  // namespace

void define_doctor(Command& root) {
    root.add("doctor", Section::using_kernels, "Check this machine and khub's settings")
        .example("khub doctor")
        .action = run_doctor;
}

}  // namespace khub
