#pragma once

#include <map>
#include <string>

#include "environment/python_environment.hpp"
#include "wheel/wheel_name.hpp"

namespace khub {

/// Hashes of a wheel's libraries, Python code and metadata, used to recognise it once installed.
/// The version is not enough, since all builds of a renamed wheel have the same version inside.
class WheelContents {
public:
    WheelContents(const fs::path& wheel, std::string project, const PythonEnvironment& python,
                  Reporter& reporter);

    /// Whether the environment has this very build, undamaged.
    [[nodiscard]] bool is_installed_in(const PythonEnvironment& python) const;

private:
    std::string project_;
    std::string metadata_;
    /// The SHA-256 of each file, keyed by its path relative to the site folder.
    std::map<std::string, std::string> hashes_;
};

/// Renames the installed `.dist-info` folder to have the version in the wheel's file name. uv
/// compares those two versions, so it would reinstall a renamed wheel on every `uv sync`.
/// `METADATA`, which Python reads, is unchanged.
void match_info_folder_to_wheel(const PythonEnvironment& python, const WheelName& wheel);

}  // namespace khub
