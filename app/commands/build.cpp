#include "author/build/build.hpp"

#include <fmt/format.h>

#include "author/build/release.hpp"
#include "author/gate/gate.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct BuildOptions {
    std::string folder = ".";
    Strings dependencies;
    BuildRequest request;
    bool release = false;
    bool dry_run = false;
    Strings variants;
    std::optional<std::string> verify;
};

BuildRequest request_of(const BuildOptions& options) {
    BuildRequest request = options.request;
    if (request.jobs < 0) {
        throw Error(Errc::usage, "`--jobs` cannot be negative");
    }
    for (const std::string& pair : options.dependencies) {
        const auto equals = pair.find('=');
        if (equals == std::string::npos) {
            throw Error(Errc::usage, fmt::format("`--dep {}` is not of the form NAME=DIR", pair));
        }
        request.dependencies[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
    return request;
}

Value report_builds(const std::vector<BuildOutcome>& outcomes, Console& console) {
    Value builds = Value::array();
    for (const BuildOutcome& outcome : outcomes) {
        builds.push_back(outcome.to_value());
        const std::string path = outcome.folder.lexically_normal().string();
        const std::string archs = outcome.archs ? " for " + join(*outcome.archs, " ") : "";
        console.line(outcome.changed ? "Built " + path + archs : path + " is up to date");
    }
    return Value::object({{"builds", builds}});
}

void report_preview(const ReleasePreview& preview, Console& console) {
    for (const Value& build : preview.builds) {
        console.line(build.at("variant").as_string());
    }
    console.note(fmt::format("Would build {}, and download {}",
                             count_of(preview.builds.size(), "variant"),
                             format_size(preview.download_bytes)));
    console.result(Value::object(
        {{"builds", Value::array(preview.builds)}, {"download_bytes", preview.download_bytes}}));
}

void report_release(const ReleaseOutcome& outcome, Console& console) {
    Value failures = Value::array();
    for (const auto& [variant, error] : outcome.failures) {
        failures.push_back(Value::object({{"variant", variant}, {"message", error.message()}}));
    }
    console.result(report_builds(outcome.builds, console).set("failures", failures));
    outcome.require_success();
}

void report_verification(const std::vector<VerifiedVariant>& results, const std::string& spec,
                         Console& console) {
    Value builds = Value::array();
    Strings notes;
    for (const auto& [variant, differences] : results) {
        builds.push_back(Value::object(
            {{"variant", variant}, {"same", differences.empty()}, {"differences", differences}}));
        console.line(variant + (differences.empty() ? " is the same" : " differs"));
        for (const std::string& difference : differences) {
            notes.push_back(fmt::format("{}: {}", variant, difference));
        }
    }
    console.result(Value::object({{"builds", builds}}));
    if (!notes.empty()) {
        throw Error(Errc::integrity, fmt::format("these sources do not give `{}`", spec))
            .with_notes(notes)
            .with_hint("check out the commit that it was released from");
    }
}

int run_build(const BuildOptions& options, Services& services, Console& console) {
    if (!options.release && (options.dry_run || options.verify || !options.variants.empty())) {
        throw Error(Errc::usage, "`--dry-run`, `--variant` and `--verify` need `--release`");
    }
    if (options.dry_run && options.verify) {
        throw Error(Errc::usage, "`--dry-run` and `--verify` exclude each other");
    }
    ReleaseRequest request{request_of(options), options.variants};
    request.build.quiet = console.is_quiet();
    const KernelSource source = KernelSource::load(options.folder);
    if (!options.release) {
        const std::vector<BuildOutcome> outcomes = build_kernel(services, source, request.build);
        for (const BuildOutcome& outcome : outcomes) {
            if (source.manifest.framework.is_compiled()) {
                require_loadable(outcome.folder, source, services);
            }
        }
        console.result(report_builds(outcomes, console));
    } else if (options.dry_run) {
        report_preview(preview_release(services, source, request), console);
    } else if (options.verify) {
        report_verification(verify_release(services, source, request, *options.verify),
                            *options.verify, console);
    } else {
        report_release(build_release(services, source, request), console);
    }
    return 0;
}

}  // namespace

void define_build(Command& root) {
    const auto options = std::make_shared<BuildOptions>();
    root.add("build", Section::authors, "Compile a kernel, for this environment or as a release")
        .example("khub build")
        .example("khub build --target nvidia/h100 --dep cutlass_3_9=../cutlass")
        .example("khub build --release --dry-run")
        .example("khub build --release --verify acme/fused-gate")
        .argument("DIR", &options->folder, "The kernel's folder")
        .flag("--release", options->release,
              "Build portably for every current Torch, CUDA and CPU, with pinned tools")
        .flag("--dry-run", options->dry_run, "List the release's variants, and build nothing")
        .option("--variant", "PATTERN", &options->variants,
                "Only the release's variants whose names match")
        .option("--verify", "SPEC", &options->verify,
                "Rebuild a published release from DIR, and compare the bytes")
        .option("--dep", "NAME=DIR", &options->dependencies,
                "The folder of a header library that `depends` names")
        .option("-j,--jobs", "N", &options->request.jobs, "How many compilers may run at once")
        .runs(options, run_build);
}

}  // namespace khub
