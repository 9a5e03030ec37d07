#include "runtime/context.hpp"

#include <dlfcn.h>

namespace khub {
namespace {

BackendOptions beside_this_library() {
    BackendOptions options = BackendOptions::from_environment();
    Dl_info own{};
    if (dladdr(reinterpret_cast<const void*>(&beside_this_library), &own) != 0) {
        // Once, since a relative name means something else after a `chdir`.
        static const fs::path file = fs::canonical(own.dli_fname);
        options.library_folder = file.parent_path() / "khub";
    }
    return options;
}

}  // namespace

RuntimeContext::RuntimeContext(GlobalOptions options, const fs::path& folder)
    : settings(std::move(options), folder),
      catalog(Catalog::load(settings.catalog_files())),
      backends(beside_this_library()) {}

std::vector<Target> RuntimeContext::find_targets(const std::optional<std::string>& spec) const {
    if (const Strings& preset = settings.options().targets; spec || !preset.empty()) {
        const auto& project = settings.project();
        return TargetParser(backends, catalog.tags(), settings.named_targets(),
                            project ? project->folder : fs::path())
            .parse(spec ? *spec : preset.front());
    }
    std::vector<Target> targets;
    for (const Probe& probe : backends.probe_all()) {
        targets.insert(targets.end(), probe.devices.begin(), probe.devices.end());
    }
    if (targets.empty()) {
        // This throws with the reason why not even the CPU was found.
        targets.push_back(backends.probe_host());
    }
    return targets;
}

}  // namespace khub
