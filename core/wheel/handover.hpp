#pragma once

#include <vector>

#include "scan/scan_file.hpp"
#include "scan/scratch_folder.hpp"
#include "wheel/candidates.hpp"
#include "wheel/installer.hpp"
#include "wheel/pick.hpp"

namespace khub {

struct HandedWheel {
    PickedWheel picked;
    const WheelCandidate* candidate = nullptr;
    /// Those that apply in this environment.
    std::vector<PackageRequirement> requirements;
    /// The bytes that were judged.
    fs::path file;
};

/// Has pip or uv install wheels by their URLs and hashes.
class Handover {
public:
    /// Throws `Errc::usage` if there is no environment like the target, or no installer for it.
    /// The installer may take the wheels' requirements from the `named` sources too.
    Handover(Services& services, const Neighbourhood& around, std::vector<WheelSource> named);

    /// Afterwards these very builds are installed, and Torch is as it was; or else it throws.
    void install(const std::vector<HandedWheel>& wheels);

private:
    [[nodiscard]] fs::path write_private(const char* name, std::string_view text) const;
    void run(Strings arguments, const Strings& requirements = {}) const;
    [[nodiscard]] Strings index_options() const;
    void share_logins(const std::vector<HandedWheel>& wheels);
    [[nodiscard]] Strings options_that_keep_torch() const;
    void add_to_uv_project(const std::vector<HandedWheel>& wheels) const;
    void install_again(const HandedWheel& wheel) const;

    Reporter& reporter_;
    const PythonEnvironment* python_;
    fs::path folder_;
    PackageInstaller installer_;
    std::vector<WheelSource> named_;
    /// Holds logins, which a command line would show to every user.
    std::optional<ScratchFolder> private_folder_;
    Strings login_options_;
    std::vector<std::pair<std::string, std::string>> variables_;
};

}  // namespace khub
