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
    /// The wheel's requirements that apply in this environment.
    std::vector<PackageRequirement> requirements;
    /// The file that was judged.
    fs::path file;
};

/// Has pip or uv install wheels by their URLs and hashes.
class Handover {
public:
    /// Throws `Errc::usage` if no environment matches the target, or the environment has no
    /// installer. The installer may also take the wheels' requirements from the `named` sources.
    Handover(Services& services, const Neighbourhood& around, std::vector<WheelSource> named);

    /// Throws unless exactly these builds end up installed and Torch is unchanged.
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
    /// Holds files with logins, because every user can see a command line.
    std::optional<ScratchFolder> private_folder_;
    Strings login_options_;
    std::vector<std::pair<std::string, std::string>> variables_;
};

}  // namespace khub
