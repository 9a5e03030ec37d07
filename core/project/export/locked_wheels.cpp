#include "project/export/locked_wheels.hpp"

#include "environment/import_path.hpp"
#include "install/installer.hpp"
#include "project/export/kernel_wheel.hpp"
#include "project/lock_plan.hpp"

namespace khub {
namespace {

/// The version has a local part, which public indexes refuse, so it cannot be mistaken for someone
/// else's release.
std::string wheel_version(const LinkedBuild& build) {
    std::string variant = normalized_distribution_name(build.variant);
    if (const auto name = VariantName::parse(build.variant); name && name->is_compiled()) {
        // Drop the CPU and the OS, which the wheel's tag states.
        variant.resize(variant.size() - name->machine.size() - name->os.size() - 2);
    }
    return fmt::format("{}+g{:.7}.{}", build.version.value_or(0), build.commit,
                       replace_all(variant, "-", "."));
}

}  // namespace

std::vector<fs::path> export_locked_wheels(Services& services, const Project& project,
                                           const Lock& lock, const fs::path& folder) {
    LockPlanner planning(services, project, lock,
                         project_destinations(services, lock, Effort::fetch), {.no_link = true});
    const Plan plan = planning.require_plan_for_machines();
    std::vector<fs::path> files;
    std::set<BuildKey> written;
    std::set<std::pair<std::size_t, std::string>> modules;
    for (const std::size_t index : plan.all_taken()) {
        const Link link = describe_as_link(plan, index);
        const std::string module = python_name(link.build.repo.name());
        const Choice& choice = plan.choices[index];
        // A dependency is inside the wheels that need it, so its own wheel is skipped if its name
        // is unusable.
        const bool has_free_name =
            modules.emplace(planning.views.destination_of(choice.machine), module).second &&
            is_importable_name(module);
        if ((has_free_name || choice.needed_by.empty()) &&
            written.insert(key_of(link.build)).second) {
            const KernelWheel wheel{
                normalized_distribution_name(replace_all(link.build.repo.to_string(), "/", "-")),
                wheel_version(link.build),
                module,
                {link}};
            files.push_back(wheel.write(folder, services.catalog(), services.reporter()));
        }
    }
    return files;
}

}  // namespace khub
