#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/python_environment.hpp"
#include "environment/uv_project.hpp"
#include "wheel/wheel_source.hpp"

namespace khub {

/// The pip or uv that manages an environment.
struct PackageInstaller {
    /// The available installers, the preferred first. uv is preferred if the environment belongs to
    /// a uv project, was made by uv, or lacks pip. `python` may be nullptr.
    static std::vector<PackageInstaller> find(const PythonEnvironment* python,
                                              const fs::path& folder);

    bool is_uv = false;
    /// The command line before `install` or `add`.
    Strings program;
    /// Set if the environment is that of the uv project around the working folder.
    std::optional<UvProject> project;
};

/// The sources that an installer is configured to search for one project.
struct InstallerSources {
    std::vector<WheelSource> sources;
    /// Whether the installer's built-in default index is replaced or turned off.
    bool replaces_default = false;
    bool has_no_index = false;
};

/// The settings of pip and uv, each read when it is first needed.
class InstallerSettings {
public:
    InstallerSettings(const PythonEnvironment* python, fs::path folder)
        : installers_(PackageInstaller::find(python, folder)), folder_(std::move(folder)) {}

    /// The sources of the first installer that has any configured, plus its default index unless
    /// that is replaced. Throws `Errc::usage` if there is no installer.
    InstallerSources sources_for(const std::string& project);
    /// The login that pip or uv has for the source's origin.
    std::optional<IndexLogin> login_for(const WheelSource& source, const std::string& project);

private:
    InstallerSources configured(const PackageInstaller& installer, const std::string& project);
    const std::string& answer(const PackageInstaller& installer, const Strings& arguments);

    std::vector<PackageInstaller> installers_;
    fs::path folder_;
    std::map<Strings, std::string> answers_;
};

/// Parses the output of `pip config list`.
InstallerSources read_pip_sources(std::string_view listing, const fs::path& folder);

}  // namespace khub
