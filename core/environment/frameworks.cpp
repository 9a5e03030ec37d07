#include "environment/frameworks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "binary/elf_file.hpp"
#include "format/version_file.hpp"

namespace khub {
namespace {

constexpr std::size_t max_version_file_bytes = std::size_t{1} << 20;

VersionFile read_version_file(const fs::path& file) {
    return {read_file_if_exists(file, max_version_file_bytes).value_or(""), file.string()};
}

}  // namespace

InstalledFramework describe_framework(const fs::path& folder, const std::string& full_version,
                                      const fs::path& version_file) {
    return {folder, full_version, major_minor_of(full_version, version_file.string()),
            version_file};
}

std::optional<InstalledFramework> read_framework(const fs::path& folder,
                                                 std::string_view version_file) {
    const fs::path file = folder / version_file;
    const auto version = read_version_file(file).version();
    if (!version) {
        return std::nullopt;
    }
    return describe_framework(folder, *version, file);
}

InstalledTorch read_torch(const fs::path& folder) {
    const fs::path file = folder / "version.py";
    const VersionFile fields = read_version_file(file);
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
