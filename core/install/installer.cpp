#include "install/installer.hpp"

#include <fmt/format.h>
#include "base/process.hpp"
#include "environment/alias.hpp"
#include "install/installation.hpp"

namespace khub {

std::optional<std::string> InstallOptions::link_mode_asked_for() const {
    return link_mode ? link_mode : get_nonempty_variable("KHUB_LINK_MODE");
}

std::string InstallOptions::no_link_reason(const Destination& destination) const {
    if (no_link) {
        return "`--no-link` was given";
    }
    if (destination.python == nullptr) {
        return destination.no_python_reason;
    }
    if (!destination.python->is_isolated() && !system) {
        return fmt::format("{} is not in a virtual environment; activate one, or give `--system`",
                           destination.python->interpreter().native());
    }
    return {};
}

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
    if (const std::string reason = options.common.no_link_reason(destination);
        !reason.empty() && options.common.must_copy()) {
        throw no_copies_error(reason);
    }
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
    return Installation(services, destination, options, request.owner, request.find_dependency)
        .run(roots);
}

}  // namespace khub
