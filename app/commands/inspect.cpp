#include <fmt/format.h>

#include "author/inspection.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct InspectOptions {
    std::string subject;
    std::optional<std::string> variant;
};

/// `sass 8.0, 9.0a`, a line for each kind.
Strings describe_code(const InspectedLibrary& inspected) {
    if (inspected.unreadable) {
        return {"cannot be inspected: " + *inspected.unreadable};
    }
    std::map<std::string, Strings, std::greater<>> by_kind;
    for (const DeviceCode& code : inspected.code) {
        by_kind[code.kind].push_back(
            code.version ? fmt::format("{} (version {})", code.arch, *code.version) : code.arch);
    }
    Strings lines;
    for (const auto& [kind, archs] : by_kind) {
        lines.push_back(fmt::format("{} {}", kind, join(archs, ", ")));
    }
    return lines;
}

void add_field(std::vector<Strings>& rows, std::string_view label, const Strings& lines) {
    for (const std::string& line : lines.empty() ? Strings{""} : lines) {
        rows.push_back({fmt::format("  {:<11}", label), line.empty() ? "none" : line});
        label = "";
    }
}

void print_library(Console& console, const InspectedLibrary& inspected) {
    const NativeLibrary& library = inspected.library;
    Strings floors;
    for (const auto& [name, version] : inspected.floors) {
        floors.push_back(fmt::format("{} {}", name, version.to_string()));
    }
    if (inspected.driver) {
        floors.push_back("driver " + *inspected.driver);
    }
    Strings operations;
    for (const auto& [name, schemas] : find_operations(library)) {
        const Strings lines = schemas.empty() ? Strings{name} : schemas;
        operations.insert(operations.end(), lines.begin(), lines.end());
    }
    console.line(
        fmt::format("{} ({} {})", inspected.name, join(library.machines, ", "), library.os));
    std::vector<Strings> rows;
    add_field(rows, "archs", {join(inspected.archs, ", ")});
    if (const Strings code = describe_code(inspected); !code.empty()) {
        add_field(rows, "device code", code);
    }
    add_field(rows, "needs", {join(library.needed, ", ")});
    add_field(rows, "floors", {join(floors, ", ")});
    add_field(rows, "operations", operations);
    console.table({}, rows);
}

int run_inspect(const InspectOptions& options, Services& services, Console& console) {
    const InspectedKernel found = inspect_kernel(services, options.subject, options.variant);
    console.result(found.inspection.to_value()
                       .set("kernel", found.kernel)
                       .set("commit", found.commit)
                       .set("variant", found.variant));
    if (found.variant) {
        console.line(found.kernel ? fmt::format("{} {}", *found.kernel, *found.variant)
                                  : *found.variant);
    }
    for (const InspectedLibrary& inspected : found.inspection.libraries) {
        print_library(console, inspected);
    }
    if (found.inspection.libraries.empty()) {
        console.line("No compiled code");
    }
    return 0;
}

}  // namespace

void define_inspect(Command& root) {
    const auto options = std::make_shared<InspectOptions>();
    root.add("inspect", Section::authors,
             "Show what a library, a wheel or a build really holds and needs")
        .example("khub inspect build/torch213-cxx11-cu130-x86_64-linux")
        .example("khub inspect activation --target nvidia/h100,torch=2.13,cuda=13.0")
        .argument("PATH|SPEC", &options->subject,
                  "A library, a wheel, a build's folder, or a kernel")
        .required()
        .option("--variant", "NAME", &options->variant, "The build to inspect, of several")
        .runs(options, run_inspect);
}

}  // namespace khub
