#include "scan/scan_file.hpp"

#include <algorithm>
#include <set>

#include "backend/backends.hpp"
#include "binary/native_library.hpp"
#include "environment/import_path.hpp"
#include "install/this_machine.hpp"
#include "scan/advice.hpp"
#include "scan/package_scanner.hpp"
#include "scan/scratch_folder.hpp"
#include "scan/wheel_file.hpp"

namespace khub {
namespace {

/// Fills the gaps in `copy` with symlinks into `real`, so that `$ORIGIN` search paths lead where
/// they would after installation. `replaced` holds the files that installing would remove, and
/// their folders.
void link_neighbours(const fs::path& real, const fs::path& copy,
                     const std::set<fs::path>& replaced) {
    for (const std::string& name : list_folder(real)) {
        const bool is_touched = replaced.contains(real / name) || path_exists(copy / name);
        if (!is_touched) {
            fs::create_symlink(real / name, copy / name);
        } else if (is_folder(real / name) && !is_file(copy / name) &&
                   !name.ends_with(".dist-info")) {
            make_folders(copy / name);
            link_neighbours(real / name, copy / name, replaced);
        }
    }
}

std::set<fs::path> files_of_installed(const PythonEnvironment& python, const std::string& name) {
    std::set<fs::path> paths;
    if (const auto installed = python.find_distribution(name)) {
        for (const std::string& file :
             read_record(python.root().read(installed->folder / "RECORD").value_or(""))) {
            fs::path path = (installed->folder.parent_path() / file).lexically_normal();
            while (path.has_relative_path() && paths.insert(path).second) {
                path = path.parent_path();
            }
        }
    }
    return paths;
}

/// Guesses from the names whether `requirement` provides the library, as `nvidia-cublas-cu12`
/// provides `libcublasLt.so.12`.
bool may_bring(const std::string& requirement, const std::string& soname) {
    const std::string stem = normalized_distribution_name(library_stem(soname));
    const auto names_it = [&](const std::string& word) {
        return word.size() > 2 && stem.starts_with("lib" + word);
    };
    return std::ranges::any_of(split(requirement, '-'), names_it) ||
           (requirement == "torch" && stem.starts_with("libc10")) ||
           (requirement.ends_with("-toolkit") &&
            stem.starts_with("lib" + requirement.substr(0, 2)));
}

/// An installer would also add the wheel's requirements, which may provide the missing libraries.
void allow_for_requirements(PackageReport& report, const NativePackage& package,
                            const PythonEnvironment& python) {
    Strings helpful;
    for (const std::string& path : package.libraries) {
        const MappedFile file(package.folder / path);
        try {
            const ElfFile library(file.bytes(), path);
            for (const std::string& soname : library.needed()) {
                for (const std::string& requirement : package.requirements) {
                    if (may_bring(requirement, soname) && !python.find_distribution(requirement)) {
                        add_unique(helpful, requirement);
                    }
                }
            }
        } catch (const Error& error) {
            error.rethrow_unless(Errc::invalid_input);
        }
    }
    bool is_excused = false;
    for (Reason& reason : report.judgement.reasons) {
        if (!helpful.empty() && (reason.topic == "library" || reason.topic == "toolkit-version")) {
            reason.verdict = Verdict::unproven;
            is_excused = true;
        }
    }
    if (is_excused) {
        report.judgement.reasons.insert(
            report.judgement.reasons.begin(),
            {Verdict::unproven, "requirement",
             fmt::format("it requires {}, which the environment lacks", join(helpful, ", "))});
    }
}

/// Removes the scratch folder's path from the messages.
void strip_folder(Judgement& judgement, const fs::path& folder) {
    for (Reason& reason : judgement.reasons) {
        reason.text = replace_all(reason.text, (folder / "").native(), "");
    }
}

/// Maps paths in the scratch folder to the same paths in the real environment.
std::vector<fs::path> in_real_places(std::vector<fs::path> paths, const fs::path& prefix,
                                     const fs::path& real_prefix) {
    for (fs::path& path : paths) {
        if (path.native().starts_with(prefix.native())) {
            path = real_prefix.native() + path.native().substr(prefix.native().size());
        }
    }
    return paths;
}

}  // namespace

Neighbourhood::Neighbourhood(Services& services, const ScanTarget& target)
    : python(services.python()), cpu(target.stated_cpu().value_or(this_platform().machine)) {
    const Machine machine = target.machine_for(services.backends(), python, cpu);
    const Target& device = machine.devices.front();
    why_none = python == nullptr ? "no Python environment was found"
                                 : environment_mismatch(machine, *python);
    python = why_none.empty() ? python : nullptr;
    platform = {cpu, device.version("python"), device.boolean("free_threaded").value_or(false),
                device.host().version("glibc")};
    if (python != nullptr) {
        platform.python = python->version();
        platform.free_threaded = python->free_threaded();
        if (!platform.glibc) {
            platform.glibc = services.backends().probe_host().version("glibc");
        }
    }
}

JudgedWheel judge_wheel(Services& services, const ScanTarget& target, const fs::path& wheel) {
    const Neighbourhood around(services, target);
    const ScratchFolder scratch;
    const fs::path real_site =
        around.python != nullptr ? around.python->install_folder() : "lib/python3/site-packages";
    const fs::path real_prefix = real_site.parent_path().parent_path().parent_path();
    const fs::path prefix = scratch.path() / "environment";
    const fs::path site = prefix / real_site.lexically_relative(real_prefix);
    make_folders(site);
    const UnpackedWheel unpacked = UnpackedWheel::unpack(wheel, prefix, site, services.reporter());
    const NativePackage package = NativePackage::of_files(unpacked.name, unpacked.version, site,
                                                          unpacked.files, unpacked.metadata);

    std::optional<PythonEnvironment> python;
    if (around.python != nullptr) {
        link_neighbours(real_prefix, prefix, files_of_installed(*around.python, unpacked.name));
        python = around.python->with_install_folder(site);
    }
    const LibraryExaminer examiner(services.backends(), target, around.cpu,
                                   python ? &*python : nullptr, around.why_none);
    auto [report, consulted, is_lasting] =
        scan_packages(services, {package}, examiner, find_reading_python(services.python()))
            .front();
    if (python) {
        allow_for_requirements(report, package, *python);
        report.environment = python->prefix();
        std::ranges::copy(examiner.loader()->consulted(), std::back_inserter(consulted));
        std::ranges::copy(around.python->site_folders(), std::back_inserter(consulted));
        if (python->torch()) {
            consulted.push_back(python->torch()->version_file);
        }
        is_lasting &= !examiner.loader()->was_denied_access();
    }
    if (const auto tags = CompatibilityTags::of_file(wheel.filename().native())) {
        Judgement judgement = tags->judge(around.platform);
        judgement.merge(report.judgement);
        report.judgement = std::move(judgement);
    }
    strip_folder(report.judgement, site);
    for (LibraryReport& library : report.libraries) {
        strip_folder(library.judgement, site);
    }
    advise(report, examiner, true);
    return {std::move(report), unpacked.metadata,
            in_real_places(python ? consulted : std::vector<fs::path>(), prefix, real_prefix),
            is_lasting};
}

PackageReport judge_library(Services& services, const ScanTarget& target, const fs::path& library) {
    const Neighbourhood around(services, target);
    const NativePackage package{.name = library.filename(),
                                .folder = fs::canonical(fs::absolute(library).parent_path()),
                                .libraries = {library.filename()},
                                .is_lone_library = true};
    const LibraryExaminer examiner(services.backends(), target, around.cpu, around.python,
                                   around.why_none);
    PackageReport report =
        scan_packages(services, {package}, examiner, std::nullopt).front().report;
    report.environment = around.python != nullptr ? around.python->prefix() : "";
    advise(report, examiner, false);
    return report;
}

}  // namespace khub
