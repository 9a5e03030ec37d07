#include "scan/scan.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/process.hpp"
#include "binary/native_library.hpp"
#include "scan/image.hpp"
#include "scan/image_pythons.hpp"
#include "scan/package_scanner.hpp"
#include "scan/scan_environment.hpp"
#include "scan/scan_file.hpp"
#include "scan/scratch_folder.hpp"

namespace khub {
namespace {

using Reports = std::vector<PackageReport>;

Reports scan_one_environment(Services& services, const ScanTarget& target,
                             const PythonEnvironment& python,
                             const std::optional<fs::path>& interpreter) {
    services.reporter().detail(
        fmt::format("scanning the {} environment {}, with Python {}", to_string(python.kind()),
                    python.root().spell(python.prefix().native()), python.version().to_string()));
    const Target* accelerator = first_accelerator(target.devices);
    if (accelerator != nullptr && python.torch() && python.torch()->backend == host_kind) {
        services.reporter().warning(fmt::format(
            "this Torch is built for the CPU, so it does not use {}", accelerator->to_string()));
    }
    return scan_environment(services, target, python, interpreter);
}

/// `scanned` is the folder with the root's files. No program inside it is run.
Reports scan_root(Services& services, const ScanTarget& target, const Root& root,
                  const std::string& name, const fs::path& scanned) {
    const auto pythons = find_image_pythons(root, services.flags().python);
    if (pythons.empty()) {
        services.reporter().warning(fmt::format(
            "`{}` has no Python environment, so nothing was judged; name one in it with `--python`",
            name));
    }
    Reports reports;
    for (const PythonEnvironment& python : pythons) {
        for (PackageReport& report : scan_one_environment(services, target, python,
                                                          find_reading_python(nullptr, scanned))) {
            reports.push_back(std::move(report));
        }
    }
    return reports;
}

/// An image lists its layers at its end, so a pipe is read into a file first.
fs::path spool(const File& pipe, const fs::path& destination) {
    const File file = File::open(destination, O_WRONLY | O_CREAT, 0600);
    std::vector<char> buffer(std::size_t{256} << 10);
    while (const std::size_t count = pipe.read(buffer.data(), buffer.size())) {
        ScratchFolder::stop_if_interrupted();
        file.write({buffer.data(), count});
    }
    return destination;
}

Reports scan_image(Services& services, const ScanTarget& target, const std::string& name) {
    const ScratchFolder scratch;
    fs::path path = name;
    if (name == "-") {
        if (isatty(STDIN_FILENO) != 0) {
            throw Error(Errc::usage, "`-` reads an image from standard input, which is a terminal")
                .with_hint("pipe one in, as in `docker save IMAGE | khub scan -`");
        }
        path = spool(File(dup(STDIN_FILENO), "standard input"), scratch.path() / "input");
    } else if (fs::is_fifo(path)) {
        path = spool(File::open_for_reading(path), scratch.path() / "input");
    }
    const Root root = unpack_image(path, name == "-" ? "standard input" : name,
                                   target.stated_cpu().value_or(this_platform().machine),
                                   scratch.path(), services.reporter());
    return scan_root(services, target, root, name, scratch.path());
}

Reports scan_named_environment(Services& services, const ScanTarget& target, const fs::path& path) {
    const PythonEnvironment python = PythonEnvironment::open(path);
    // A Python inside the scanned environment is run only if it is the system's or the one in
    // `PATH`.
    const auto in_path = find_program("python3");
    const bool is_trusted = python.prefix() == "/usr" ||
                            (in_path && fs::canonical(*in_path) == python.base_interpreter());
    return scan_one_environment(services, target, python,
                                find_reading_python(&python, is_trusted ? "" : python.prefix()));
}

Reports scan_folder(Services& services, const ScanTarget& target, const fs::path& folder) {
    const auto has = [&](const char* name) {
        std::error_code ignored;
        return fs::exists(fs::symlink_status(folder / name, ignored));
    };
    if (is_image_folder(folder)) {
        return scan_image(services, target, folder);
    }
    if (fs::canonical(folder) == "/") {
        return scan_named_environment(services, target, "/usr");
    }
    if (has("pyvenv.cfg") || has("conda-meta") ||
        (!has("usr") && (has("bin/python") || has("bin/python3")))) {
        return scan_named_environment(services, target, folder);
    }
    if (has("usr") || has("etc") || has("opt")) {
        return scan_root(services, target, Root(folder, {}), folder, folder);
    }
    throw Error(
        Errc::usage,
        fmt::format("`{}` is not an environment, a root file system or an image", folder.native()))
        .with_note("it has no `bin/python`, `usr` or `oci-layout`")
        .with_hint(has(".venv") ? "try " + shell_join({"khub", "scan", folder / ".venv"})
                                : "name one of those, a wheel or a library");
}

Reports scan_file(Services& services, const ScanTarget& target, const fs::path& file) {
    std::string start(4, '\0');
    File::open_for_reading(file).read(start.data(), start.size());
    if (file.extension() == ".whl" || start == "PK\3\4") {
        PackageReport report = judge_wheel(services, target, file).report;
        return report.libraries.empty() && report.judgement.reasons.empty()
                   ? Reports()
                   : Reports{std::move(report)};
    }
    if (has_library_name(file.native())) {
        return {judge_library(services, target, file)};
    }
    if (!ElfFile::is_elf(start)) {
        return scan_image(services, target, file);
    }
    return file.filename().native().starts_with("python")
               ? scan_named_environment(services, target, file)
               : Reports{judge_library(services, target, file)};
}

}  // namespace

ScanResult scan(Services& services, const std::optional<std::string>& path) {
    if (path && path != "-" && !path_exists(*path)) {
        throw os_error("read", *path, ENOENT)
            .with_code(Errc::usage)
            .with_hint(
                contains(*path, ":")
                    ? fmt::format("for an image in Docker, run `docker save {} | khub scan -`",
                                  shell_quote(*path))
                    : "");
    }
    const ScanTarget target = ScanTarget::find(services);
    const Target* accelerator = first_accelerator(target.devices);
    ScanResult result{
        accelerator != nullptr || target.is_described
            ? (accelerator != nullptr ? *accelerator : target.devices.front()).to_string()
            : "this machine, which has no GPU"};
    if (!path) {
        const PythonEnvironment& python = services.require_python();
        result.packages =
            scan_one_environment(services, target, python, find_reading_python(&python));
    } else if (path != "-" && is_folder(*path)) {
        result.packages = scan_folder(services, target, *path);
    } else if (path != "-" && is_file(*path)) {
        result.packages = scan_file(services, target, *path);
    } else {
        result.packages = scan_image(services, target, *path);
    }
    return result;
}

}  // namespace khub
