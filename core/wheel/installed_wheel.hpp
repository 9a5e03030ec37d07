#pragma once

#include <map>
#include <string>

#include "environment/python_environment.hpp"
#include "wheel/wheel_name.hpp"

namespace khub {

/// A wheel's libraries, Python code and metadata, by which its installation is recognised. Its
/// version does not do, since all builds of a renamed wheel have the same.
class WheelContents {
public:
    WheelContents(const fs::path& wheel, std::string project, const PythonEnvironment& python,
                  Reporter& reporter);

    /// Whether the environment has this very build, undamaged.
    [[nodiscard]] bool is_installed_in(const PythonEnvironment& python) const;

private:
    std::string project_;
    std::string metadata_;
    /// From paths relative to the site folder to their SHA-256.
    std::map<std::string, std::string> hashes_;
};

/// uv takes an installed version from the name of its `.dist-info`, and the wanted one from the
/// wheel's. Where the wheel was renamed they differ, and each `uv sync` installs it again. This
/// gives the folder the wheel's version; `METADATA`, which Python reads, stays.
void match_info_folder_to_wheel(const PythonEnvironment& python, const WheelName& wheel);

}  // namespace khub
