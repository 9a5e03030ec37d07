#include "author/build/build.hpp"

#include <algorithm>

#include "author/build/compilation.hpp"
#include "author/build/header_libraries.hpp"
#include "author/build/package.hpp"
#include "install/this_machine.hpp"
#include "source/services.hpp"
#include "target/target_parser.hpp"

namespace khub {
namespace {

Selection select_targets(Services& services) {
    const GlobalOptions& options = services.settings().options();
    Selection selection;
    for (const std::string& spec : options.targets) {
        const std::vector<Target> machine = services.target_parser().parse(spec);
        for (const Target& target : machine) {
            // A probed machine lists its CPU after its accelerators.
            const bool is_meant = options.backend
                                      ? target.kind() == *options.backend
                                      : target.kind() != host_kind || machine.size() == 1;
            if (is_meant) {
                selection[target.kind()].push_back(target);
            }
        }
    }
    if (selection.empty()) {
        throw Error(Errc::usage, fmt::format("no `--target` is of the backend `{}`",
                                             options.backend.value_or(std::string(host_kind))));
    }
    return selection;
}

Selection select(Services& services, const Manifest& manifest, bool for_this_machine) {
    const GlobalOptions& options = services.settings().options();
    if (!options.targets.empty()) {
        return select_targets(services);
    }
    Selection selection;
    if (!for_this_machine && (options.backend || !manifest.framework.is_compiled())) {
        for (const std::string& backend :
             options.backend ? Strings{*options.backend} : manifest.backends) {
            selection[backend] = {};
        }
        return selection;
    }
    const Machine machine = find_destination(services).machine;
    selection[machine.kind.name] = for_this_machine ? machine.devices : std::vector<Target>{};
    return selection;
}

void check_backends(const Manifest& manifest, const Selection& selection) {
    if (manifest.backends.empty()) {
        throw Error(Errc::invalid_input, fmt::format("`{}` lists no backend", manifest.name));
    }
    for (const auto& [backend, devices] : selection) {
        if (!contains(manifest.backends, backend)) {
            throw Error(Errc::usage,
                        fmt::format("`{}` has no `{}` backend", manifest.name, backend))
                .with_note("its manifest lists " + join(manifest.backends, ", "))
                .with_hint(fmt::format("choose one, as in `--backend {}`", manifest.backends[0]));
        }
    }
}

void check_dependencies(const Manifest& manifest, const BuildRequest& request) {
    Strings listed;
    for (const KernelTable& kernel : manifest.kernels) {
        listed.insert(listed.end(), kernel.depends.begin(), kernel.depends.end());
    }
    for (const auto& [name, folder] : request.dependencies) {
        if (!contains(listed, name)) {
            throw Error(Errc::usage, fmt::format("no kernel table depends on `{}`", name))
                .with_hint(did_you_mean(name, listed));
        }
        if (!is_folder(folder)) {
            throw Error(Errc::usage, fmt::format("`{}`, given for `{}`, is not a folder",
                                                 folder.string(), name));
        }
    }
}

/// Plans a build for each toolkit that the devices name. Toolkits that resolve to the same compiler
/// share a build.
std::vector<Compilation> plan_each_toolkit(const CompilationContext& context,
                                           const std::string& backend,
                                           const std::vector<Target>& devices) {
    const std::string& attribute = context.backends.require(backend).kind().toolkit_attribute;
    std::map<std::optional<Version>, std::vector<Target>> by_toolkit;
    for (const Target& device : devices) {
        const auto toolkit = device.version(attribute);
        by_toolkit[toolkit ? std::optional(toolkit->major_minor()) : std::nullopt].push_back(
            device);
    }
    if (by_toolkit.size() < 2) {
        return {plan_compilation(context, backend, devices)};
    }
    std::map<std::string, std::vector<Target>> by_variant;
    for (const auto& [toolkit, some] : by_toolkit) {
        std::vector<Target>& all = by_variant[plan_compilation(context, backend, some).variant];
        all.insert(all.end(), some.begin(), some.end());
    }
    std::vector<Compilation> compilations;
    compilations.reserve(by_variant.size());
    for (const auto& [variant, all] : by_variant) {
        compilations.push_back(plan_compilation(context, backend, all));
    }
    return compilations;
}

std::vector<BuildOutcome> package_python(Services& services, const KernelSource& source,
                                         const Selection& selection) {
    std::vector<BuildOutcome> outcomes;
    for (const auto& [backend, devices] : selection) {
        const VariantName name = python_variant(source.manifest, backend);
        outcomes.push_back(Package(source, name.to_string(), backend, "").write(services.python()));
    }
    return outcomes;
}

}  // namespace

Value BuildOutcome::to_value() const {
    return Value::object({{"variant", variant},
                          {"path", fs::absolute(folder).lexically_normal().string()},
                          {"id", id},
                          {"archs", archs},
                          {"compiled", compiled},
                          {"changed", changed}});
}

Selection requested_selection(Services& services, const Manifest& manifest) {
    const GlobalOptions& options = services.settings().options();
    Selection selection;
    if (!options.targets.empty()) {
        selection = select_targets(services);
    } else if (options.backend) {
        selection[*options.backend] = {};
    }
    check_backends(manifest, selection);
    return selection;
}

void check_build_inputs(Services& services, const KernelSource& source,
                        const BuildRequest& request) {
    for (const std::string& warning : source.warnings) {
        services.reporter().warning(warning);
    }
    if (const Strings missing = source.missing_files(); !missing.empty()) {
        throw Error(Errc::invalid_input, "the manifest lists files that are missing")
            .with_notes(missing);
    }
    check_dependencies(source.manifest, request);
}

std::vector<BuildOutcome> build_kernel(Services& services, const KernelSource& source,
                                       const BuildRequest& request) {
    const Manifest& manifest = source.manifest;
    check_build_inputs(services, source, request);
    const Selection selection = select(services, manifest, request.for_this_machine);
    check_backends(manifest, selection);
    if (!manifest.framework.is_compiled()) {
        return package_python(services, source, selection);
    }

    const CompilationContext context{source, request, &services.require_python(),
                                     services.backends(), services.reporter()};
    std::vector<Compilation> compilations;
    for (const auto& [backend, devices] : selection) {
        std::ranges::move(plan_each_toolkit(context, backend, devices),
                          std::back_inserter(compilations));
    }
    Strings names;
    for (const Compilation& compilation : compilations) {
        for (const std::string& name : compilation.libraries) {
            add_unique(names, name);
        }
    }
    const HeaderLibraries libraries(services, names, request, false);
    const std::vector<File> holds = provide_tools(services, libraries.tools());

    std::vector<BuildOutcome> outcomes;
    outcomes.reserve(compilations.size());
    for (Compilation& compilation : compilations) {
        compilation.library_includes = libraries.include_folders(compilation.libraries);
        outcomes.push_back(run_compilation(context, compilation));
    }
    return outcomes;
}

std::vector<BuildOutcome> build_for_this_machine(Services& services, const fs::path& folder,
                                                 bool quiet) {
    return build_kernel(services, KernelSource::load(folder),
                        {.for_this_machine = true, .quiet = quiet});
}

}  // namespace khub
