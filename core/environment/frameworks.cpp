#include "environment/frameworks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "binary/elf_file.hpp"

namespace khub {
namespace {

#ifdef __APPLE__
constexpr const char* plain_backend = "metal";
#else
constexpr const char* plain_backend = "cpu";
#endif

constexpr std::size_t max_version_file_bytes = std::size_t{1} << 20;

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

Version major_minor_of(const std::string& text, const fs::path& file) {
    const auto version = Version::parse_prefix(text);
    if (!version) {
        throw Error(Errc::invalid_input,
                    fmt::format("`{}` in `{}` is not a version", text, file.string()));
    }
    return version->major_minor();
}

/// Intel's compiler numbers itself `20250303` for 2025.3.3.
Version xpu_toolkit(const std::string& text, const fs::path& file) {
    const auto number = parse_integer(text);
    if (!number || text.size() != 8) {
        return major_minor_of(text, file);
    }
    return {static_cast<int>(*number / 10000), static_cast<int>(*number / 100 % 100)};
}

bool is_prerelease(std::string_view version) {
    const std::string release = to_lower(version.substr(0, version.find('+')));
    return replace_all(release, "post", "").find_first_not_of("0123456789.") != std::string::npos;
}

Strings read_version_file(const fs::path& file) {
    return split_lines(read_file_if_exists(file, max_version_file_bytes).value_or(""));
}

}  // namespace

InstalledFramework describe_framework(const fs::path& folder, const std::string& full_version,
                                      const fs::path& version_file) {
    return {folder, full_version, major_minor_of(full_version, version_file), version_file};
}

std::optional<InstalledFramework> read_framework(const fs::path& folder,
                                                 std::string_view version_file) {
    const fs::path file = folder / version_file;
    const auto version = assigned_string(read_version_file(file), "__version__");
    if (!version) {
        return std::nullopt;
    }
    return describe_framework(folder, *version, file);
}

InstalledTorch read_torch(const fs::path& folder) {
    const fs::path file = folder / "version.py";
    const Strings lines = read_version_file(file);
    const auto version = assigned_string(lines, "__version__");
    if (!version) {
        throw Error(Errc::invalid_input,
                    fmt::format("cannot tell which Torch is in `{}`", folder.string()))
            .with_note("its `version.py` is missing or does not set `__version__`")
            .with_hint("reinstall Torch, or describe it with `--target`, as in `cpu,torch=2.13`");
    }

    InstalledTorch torch{describe_framework(folder, *version, file), is_prerelease(*version),
                         plain_backend, std::nullopt};
    if (const auto cuda = assigned_string(lines, "cuda")) {
        torch.backend = "cuda";
        torch.toolkit = major_minor_of(*cuda, file);
    } else if (const auto hip = assigned_string(lines, "hip")) {
        // HIP's number and ROCm's parted with ROCm 10; older files have only the former.
        torch.backend = "rocm";
        torch.toolkit = major_minor_of(assigned_string(lines, "rocm").value_or(*hip), file);
    } else if (const auto xpu = assigned_string(lines, "xpu")) {
        torch.backend = "xpu";
        torch.toolkit = xpu_toolkit(*xpu, file);
    }
    return torch;
}

std::optional<bool> read_torch_cxx11_abi(const fs::path& folder) {
    const fs::path library = folder / "lib" / "libc10.so";
    if (!is_file(library)) {
        return std::nullopt;
    }
    const ElfFile file = ElfFile::open(library);
    return std::ranges::any_of(file.exports(),
                               [](std::string_view name) { return contains(name, "__cxx11"); });
}

}  // namespace khub
