#include "format/version_file.hpp"

#include <fmt/format.h>
#include "base/error.hpp"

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

/// Intel's compiler numbers itself `20250303` for 2025.3.3.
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
        // HIP's number and ROCm's parted with ROCm 10; older files have only the former.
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

}  // namespace khub
