#include "workflow/installer.hpp"

#include "environment/alias.hpp"
#include "environment/site_package.hpp"
#include "workflow/install/installation.hpp"

namespace khub {
namespace {

/// A run that was killed just after it had linked leaves the next one nothing else to do.
void sweep(const Destination& destination, const InstallOptions& options) {
    if (const PythonEnvironment* python = destination.python;
        python != nullptr && !options.no_link && (python->is_isolated() || options.system)) {
        sweep_site(python->install_folder());
    }
}

}  // namespace

std::vector<InstalledKernel> install_specs(Services& services, const std::vector<Spec>& specs,
                                           const Destination& destination,
                                           const SpecInstallOptions& options) {
    std::vector<Wanted> roots;
    for (const Spec& spec : specs) {
        Wanted& root =
            roots.emplace_back(Wanted{.alias = options.alias, .may_keep = !options.upgrade});
        if (spec.is_folder) {
            root.folder = spec.name;
        } else {
            root.requirement = requirement_of(services, spec);
            if (!contains(spec.name, "/")) {
                root.names = {to_lower(spec.name)};
            }
        }
        if (options.alias) {
            require_stand_in(services.catalog(),
                             spec.is_folder ? local_repo_id(spec.name) : root.requirement->repo);
        }
    }
    sweep(destination, options.common);
    return Installation(services, destination, options.common, std::string(plain_install))
        .run(roots);
}

std::vector<InstalledKernel> install_pinned(Services& services, const PinnedInstall& request,
                                            const Destination& destination,
                                            const InstallOptions& options) {
    std::vector<Wanted> roots;
    for (const PinnedKernel& kernel : request.kernels) {
        roots.push_back({.pinned = kernel.release,
                         .hub_name = kernel.hub_name,
                         .names = kernel.names,
                         .alias = kernel.alias,
                         .use = request.use});
    }
    sweep(destination, options);
    return Installation(services, destination, options, request.owner, request.find_dependency)
        .run(roots);
}

}  // namespace khub
