#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/python_environment.hpp"
#include "environment/uv_project.hpp"
#include "wheel/wheel_source.hpp"

namespace khub {

/// The pip or uv that looks after an environment.
struct PackageInstaller {
    /// uv for a uv project's environment and for one that uv made or that lacks pip; else pip.
    /// The other follows, if it is there too. `python` may be nullptr.
    static std::vector<PackageInstaller> find(const PythonEnvironment* python,
                                              const fs::path& folder);

    bool is_uv = false;
    /// The words before `install` or `add`.
    Strings program;
    /// Set if the environment is that of the uv project around the working folder.
    std::optional<UvProject> project;
};

/// Where an installer is set to look for one project.
struct InstallerSources {
    std::vector<WheelSource> sources;
    /// Its built-in default index has been replaced or turned off.
    bool replaces_default = false;
    bool has_no_index = false;
};

/// The settings of pip and uv, each read when it is first needed.
class InstallerSettings {
public:
    InstallerSettings(const PythonEnvironment* python, fs::path folder)
        : installers_(PackageInstaller::find(python, folder)), folder_(std::move(folder)) {}

    /// Those of the first installer that has any, with its default index unless they replace that.
    /// Throws `Errc::usage` if there is no installer.
    InstallerSources sources_for(const std::string& project);
    /// The login that either has for a source's origin.
    std::optional<IndexLogin> login_for(const WheelSource& source, const std::string& project);

private:
    InstallerSources configured(const PackageInstaller& installer, const std::string& project);
    const std::string& answer(const PackageInstaller& installer, const Strings& arguments);

    std::vector<PackageInstaller> installers_;
    fs::path folder_;
    std::map<Strings, std::string> answers_;
};

/// From what `pip config list` printed.
InstallerSources read_pip_sources(std::string_view listing, const fs::path& folder);

}  // namespace khub
