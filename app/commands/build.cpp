#include "author/build/build.hpp"

#include <fmt/format.h>

#include "author/gate/gate.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct BuildOptions {
    std::string folder = ".";
    Strings dependencies;
    BuildRequest request;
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

int run_build(const BuildOptions& options, Services& services, Console& console) {
    BuildRequest request = request_of(options);
    request.quiet = console.is_quiet();
    Value builds = Value::array();
    const KernelSource source = KernelSource::load(options.folder);
    for (const BuildOutcome& outcome : build_kernel(services, source, request)) {
        if (source.manifest.framework.is_compiled()) {
            require_loadable(outcome.folder, source, services);
        }
        builds.push_back(outcome.to_value());
        const std::string path = outcome.folder.lexically_normal().string();
        const std::string archs = outcome.archs ? " for " + join(*outcome.archs, " ") : "";
        console.line(outcome.changed ? "Built " + path + archs : path + " is up to date");
    }
    console.result(Value::object({{"builds", builds}}));
    return 0;
}

}  // namespace

void define_build(Command& root) {
    const auto options = std::make_shared<BuildOptions>();
    root.add("build", Section::authors, "Compile a kernel for the current Python environment")
        .example("khub build")
        .example("khub build --target nvidia/h100 --dep cutlass_3_9=../cutlass")
        .argument("DIR", &options->folder, "The kernel's folder")
        .option("--dep", "NAME=DIR", &options->dependencies,
                "The folder of a header library that `depends` names")
        .option("-j,--jobs", "N", &options->request.jobs, "How many compilers may run at once")
        .runs(options, run_build);
}

}  // namespace khub
