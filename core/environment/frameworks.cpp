#include "environment/frameworks.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "binary/elf_file.hpp"

namespace khub {
namespace {

#ifdef __APPLE__
constexpr const char* plain_backend = "metal";
#else
constexpr const char* plain_backend = "cpu";
#endif

/// The string that a top-level line of generated Python assigns to `name`; nothing for `None`.
std::optional<std::string> assigned_string(const Strings& lines, std::string_view name) {
    for (const std::string& line : lines) {
        const auto equals = line.rfind('=');
        if (equals == std::string::npos || line.substr(0, line.find_first_of(" :=")) != name) {
            continue;
        }
        const std::string_view value = trim(std::string_view(line).substr(equals + 1));
        if (value.starts_with('\'') || value.starts_with('"')) {
            const std::string_view text = value.substr(1, value.find(value[0], 1) - 1);
            return text.empty() ? std::nullopt : std::optional<std::string>(text);
        }
    }
    return std::nullopt;
}

/// Intel's compiler writes its version 2025.3.3 as `20250303`.
Version xpu_toolkit(const std::string& text, std::string_view origin) {
    const auto number = parse_integer(text);
    if (!number || text.size() != 8) {
        return major_minor_of(text, origin);
    }
    return {static_cast<int>(*number / 10000), static_cast<int>(*number / 100 % 100)};
}

}  // namespace

std::optional<std::string> VersionFile::version() const {
    return assigned_string(lines_, "__version__");
}

TorchBackend VersionFile::torch_backend() const {
    if (const auto cuda = assigned_string(lines_, "cuda")) {
        return {"cuda", major_minor_of(*cuda, origin_)};
    }
    if (const auto hip = assigned_string(lines_, "hip")) {
        // Since ROCm 10, HIP's version differs from ROCm's. Older files state only HIP's.
        return {"rocm", major_minor_of(assigned_string(lines_, "rocm").value_or(*hip), origin_)};
    }
    if (const auto xpu = assigned_string(lines_, "xpu")) {
        return {"xpu", xpu_toolkit(*xpu, origin_)};
    }
    return {plain_backend, std::nullopt};
}

Version major_minor_of(std::string_view version, std::string_view origin) {
    const auto numbers = Version::parse_prefix(version);
    if (!numbers) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` in `{}` is not a version", version, origin));
    }
    return numbers->major_minor();
}

bool is_prerelease(std::string_view version) {
    const std::string release = to_lower(version.substr(0, version.find('+')));
    return replace_all(release, "post", "").find_first_not_of("0123456789.") != std::string::npos;
}

HostPlatform this_platform() {
    utsname system{};
    uname(&system);
    const std::string machine = system.machine;
    return {machine == "arm64" ? "aarch64" : machine, to_lower(system.sysname)};
}

namespace {

constexpr std::size_t max_version_file_bytes = std::size_t{1} << 20;

VersionFile read_version_file(const Root& root, const fs::path& file) {
    return {root.read(file, max_version_file_bytes).value_or(""), file.string()};
}

}  // namespace

InstalledFramework describe_framework(const fs::path& folder, const std::string& full_version,
                                      const fs::path& version_file) {
    return {folder, full_version, major_minor_of(full_version, version_file.string()),
            version_file};
}

std::optional<InstalledFramework> read_framework(const fs::path& folder,
                                                 std::string_view version_file, const Root& root) {
    const fs::path file = folder / version_file;
    const auto version = read_version_file(root, file).version();
    if (!version) {
        return std::nullopt;
    }
    return describe_framework(folder, *version, file);
}

InstalledTorch read_torch(const fs::path& folder, const Root& root) {
    const fs::path file = folder / "version.py";
    const VersionFile fields = read_version_file(root, file);
    const auto version = fields.version();
    if (!version) {
        throw Error(Errc::invalid_input,
                    fmt::format("cannot tell which Torch is in `{}`", folder.string()))
            .with_note("its `version.py` is missing or does not set `__version__`")
            .with_hint("reinstall Torch, or describe it with `--target`, as in `cpu,torch=2.13`");
    }

    TorchBackend backend = fields.torch_backend();
    return {describe_framework(folder, *version, file), is_prerelease(*version),
            std::move(backend.name), backend.toolkit};
}

std::optional<bool> read_torch_cxx11_abi(const fs::path& folder, const Root& root) {
    const fs::path library = root.follow(folder / "lib" / "libc10.so");
    if (!is_file(library)) {
        return std::nullopt;
    }
    const ElfFile file = ElfFile::open(library);
    // A Torch with the old ABI also exports a part of libstdc++, which has functions for both ABIs.
    // So one of Torch's own functions that takes the old `const std::string&` decides.
    const auto& names = file.exports();
    return std::ranges::none_of(names,
                                [](std::string_view name) {
                                    return name.starts_with("_ZN3c10") && contains(name, "RKSs");
                                }) &&
           std::ranges::any_of(names,
                               [](std::string_view name) { return contains(name, "__cxx11"); });
}

}  // namespace khub
