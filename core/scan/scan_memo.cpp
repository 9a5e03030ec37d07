#include "scan/scan_memo.hpp"

#include "backend/backends.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "catalog/catalog_file.hpp"
#include "check/examination.hpp"
#include "check/loader_limits.hpp"

namespace khub {

std::string scan_memo_key(Services& services, const ScanTarget& target,
                          const PythonEnvironment* python,
                          const std::optional<fs::path>& interpreter) {
    Strings parts{std::string(khub_version()),
                  python != nullptr ? python->interpreter() : "",
                  interpreter.value_or(""),
                  examination_settings(python, python != nullptr ? python->install_folder() : "/"),
                  get_variable("KHUB_PLUGIN_PATH").value_or(""),
                  target.is_described ? "described" : "probed",
                  target.backend.value_or("")};
    for (const fs::path& site :
         python != nullptr ? python->site_folders() : std::vector<fs::path>()) {
        parts.push_back(site.native() + (is_on_noexec_mount(site) ? " noexec" : ""));
    }
    for (const Target& device : target.devices) {
        parts.push_back(to_json(device.to_json()));
    }
    for (const auto& [name, habits] : services.catalog().distributions()) {
        parts.push_back(name + to_json(entry_json(habits)) +
                        get_variable(habits.toolkit_variable.c_str()).value_or(""));
    }
    return join(parts, "\n");
}

Stamps stamps_of_scan(Services& services, std::vector<fs::path> consulted) {
    consulted.push_back(executable_path());
    for (const Backend* backend : services.backends().all()) {
        consulted.push_back(backend->path());
    }
    return Stamps::of(consulted);
}

}  // namespace khub
