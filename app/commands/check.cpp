#include <fmt/format.h>

#include "author/build/kernel_source.hpp"
#include "author/gate/gate.hpp"
#include "command.hpp"
#include "console.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct CheckOptions {
    std::string folder = ".";
    bool manifest_only = false;
    bool strict = false;
};

struct Findings {
    std::optional<KernelSource> source;
    Strings variants;
    std::vector<GateProblem> problems;
};

Value to_value(const Findings& findings) {
    const Manifest* manifest = findings.source ? &findings.source->manifest : nullptr;
    Value problems = Value::array();
    for (const GateProblem& problem : findings.problems) {
        problems.push_back(problem.to_value());
    }
    return Value::object({{"edition", manifest != nullptr ? Value(manifest->edition) : Value()},
                          {"name", manifest != nullptr ? Value(manifest->name) : Value()},
                          {"backends", manifest != nullptr ? manifest->backends : Strings{}},
                          {"variants", findings.variants},
                          {"problems", problems}});
}

void check_source(const CheckOptions& options, Findings& findings, Console& console) {
    using Severity = GateProblem::Severity;
    const KernelSource& source = *findings.source;
    Strings errors;
    const auto add = [&](Severity severity, const char* rule, const std::string& message) {
        findings.problems.push_back({severity, rule, "", message});
        severity == Severity::error ? errors.push_back(message) : console.warning(message);
    };
    for (const std::string& warning : source.warnings) {
        add(options.strict ? Severity::error : Severity::warning, "manifest", warning);
    }
    if (!options.manifest_only) {
        for (const std::string& message : source.missing_files()) {
            add(Severity::error, "files", message);
        }
    }
    console.result(to_value(findings));
    if (errors.size() == 1) {
        throw Error(Errc::invalid_input, errors.front());
    }
    if (!errors.empty()) {
        throw Error(Errc::invalid_input, fmt::format("the manifest has {} problems", errors.size()))
            .with_notes(errors);
    }
}

int run_check(const CheckOptions& options, Services& services, Console& console) {
    const fs::path folder = options.folder;
    Findings findings;
    LocalBuilds builds;
    try {
        if (!options.manifest_only && is_folder(folder)) {
            builds = find_local_builds(folder);
        }
        // A folder of builds from elsewhere needs no manifest.
        findings.source =
            builds.builds.empty() ? KernelSource::load(folder) : KernelSource::find(folder);
    } catch (const Error& error) {
        findings.problems.push_back(
            {GateProblem::Severity::error, "manifest", "", error.message()});
        console.result(to_value(findings));
        throw;
    }
    if (findings.source) {
        check_source(options, findings, console);
    }
    if (!builds.builds.empty()) {
        const GateReport report = check_builds(
            builds, findings.source ? &*findings.source : nullptr, services, options.strict);
        findings.problems.insert(findings.problems.end(), report.problems.begin(),
                                 report.problems.end());
        for (const LocalBuild& build : builds.builds) {
            findings.variants.push_back(build.variant);
        }
        console.result(to_value(findings));
        report.enforce(console);
    }

    if (findings.source) {
        const Manifest& manifest = findings.source->manifest;
        console.line(
            fmt::format("{}: a valid edition {} manifest for {}", manifest.name, manifest.edition,
                        manifest.backends.empty() ? "no backend" : join(manifest.backends, ", ")));
    }
    for (const std::string& variant : findings.variants) {
        console.line(variant + ": passes the publish checks");
    }
    return 0;
}

}  // namespace

void define_check(Command& root) {
    const auto options = std::make_shared<CheckOptions>();
    root.add("check", Section::authors, "Check a kernel's build.toml, its files and its builds")
        .example("khub check")
        .example("khub check kernels/gelu --manifest-only")
        .argument("DIR", &options->folder, "The kernel's folder, or a folder of builds")
        .flag("--manifest-only", options->manifest_only, "Look at neither sources nor builds")
        .flag("--strict", options->strict, "Treat warnings as errors")
        .runs(options, run_check);
}

}  // namespace khub
