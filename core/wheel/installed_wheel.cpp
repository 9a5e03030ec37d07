#include "wheel/installed_wheel.hpp"

#include <algorithm>

#include "base/atomic_file.hpp"
#include "scan/scratch_folder.hpp"
#include "scan/wheel_file.hpp"
#include "wheel/wheel_cache.hpp"

namespace khub {

WheelContents::WheelContents(const fs::path& wheel, std::string project,
                             const PythonEnvironment& python, Reporter& reporter)
    : project_(std::move(project)) {
    const ScratchFolder scratch;
    const fs::path& real_site = python.install_folder();
    const fs::path site = scratch.path() / real_site.lexically_relative(
                                               real_site.parent_path().parent_path().parent_path());
    const UnpackedWheel unpacked = UnpackedWheel::unpack(wheel, scratch.path(), site, reporter);
    metadata_ = unpacked.metadata;
    for (const std::string& file : unpacked.files) {
        // Installers rewrite parts of `.dist-info`, and place data files by their own rules.
        if (!contains(file, ".dist-info/") && !file.starts_with("../")) {
            hashes_[file] = sha256_of_wheel(site / file);
        }
    }
}

bool WheelContents::is_installed_in(const PythonEnvironment& python) const {
    const auto installed = python.find_distribution(project_);
    return installed && read_file_if_exists(installed->folder / "METADATA") == metadata_ &&
           std::ranges::all_of(hashes_, [&](const auto& entry) {
               const fs::path file = installed->folder.parent_path() / entry.first;
               return is_file(file) && sha256_of_wheel(file) == entry.second;
           });
}

void match_info_folder_to_wheel(const PythonEnvironment& python, const WheelName& wheel) {
    const auto installed = python.find_distribution(wheel.project);
    if (!installed || wheel.version.local.empty() ||
        PackageVersion::try_parse(installed->version) != wheel.version.public_part()) {
        return;
    }
    const std::string old_name = installed->folder.filename();
    const std::string new_name =
        fmt::format("{}-{}.dist-info", old_name.substr(0, old_name.rfind('-', old_name.rfind('.'))),
                    wheel.version.to_string());
    const fs::path folder = installed->folder.parent_path() / new_name;
    const std::string record = "\n" + read_file(installed->folder / "RECORD");
    rename_path(installed->folder, folder);
    replace_file(folder / "RECORD",
                 replace_all(record, "\n" + old_name + "/", "\n" + new_name + "/").substr(1));
}

}  // namespace khub
