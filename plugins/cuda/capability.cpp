#include "cuda/capability.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace khub::plugin {
namespace {

/// Thor was 10.1 until CUDA 13 renamed it.
constexpr Capability old_thor{10, 1};
constexpr Capability thor{11, 0};

/// These chips take no code of their desktop generation, and theirs runs nowhere else.
bool is_tegra(Capability capability) {
    constexpr std::array<Capability, 5> chips{{{5, 3}, {6, 2}, {7, 2}, orin, old_thor}};
    return std::find(chips.begin(), chips.end(), capability) != chips.end();
}

std::optional<int> small_number(std::string_view digits) {
    if (digits.empty() || digits.size() > 3 ||
        digits.find_first_not_of("0123456789") != std::string_view::npos) {
        return std::nullopt;
    }
    return static_cast<int>(*parse_integer(digits));
}

}  // namespace

std::optional<Capability> Capability::of_device(std::string_view arch) {
    const auto parsed = arch.starts_with("sm_") ? DeclaredArch::parse(arch) : std::nullopt;
    return parsed && !parsed->has_ptx ? std::optional(parsed->capability) : std::nullopt;
}

std::string Capability::arch() const {
    return fmt::format("sm_{}{}", major, minor);
}

std::optional<DeclaredArch> DeclaredArch::parse(std::string_view text) {
    const std::string lowered = to_lower(trim(text));
    std::string_view rest = lowered;
    DeclaredArch arch;
    if (rest.ends_with("+ptx")) {
        arch.has_ptx = true;
        rest.remove_suffix(4);
    }
    if (rest.ends_with('a') || rest.ends_with('f')) {
        arch.suffix = rest.back();
        rest.remove_suffix(1);
    }
    std::optional<int> major;
    std::optional<int> minor;
    if (rest.starts_with("sm_") && rest.size() > 4) {
        major = small_number(rest.substr(3, rest.size() - 4));
        minor = small_number(rest.substr(rest.size() - 1));
    } else if (const std::size_t dot = rest.find('.'); dot != std::string_view::npos) {
        major = small_number(rest.substr(0, dot));
        minor = small_number(rest.substr(dot + 1));
    }
    if (!major || !minor || *major == 0) {
        return std::nullopt;
    }
    arch.capability = {*major, *minor};
    return arch;
}

DeclaredArch::Reach DeclaredArch::machine_code_on(Capability device) const {
    if (device == capability || (suffix == 0 && capability == old_thor && device == thor)) {
        return Reach::runs;
    }
    if (suffix == 'a' || is_tegra(capability) || device.major != capability.major ||
        device.minor < capability.minor) {
        return Reach::fails;
    }
    if (device == orin || device == Capability{8, 8}) {
        return Reach::disputed;
    }
    return is_tegra(device) ? Reach::fails : Reach::runs;
}

bool DeclaredArch::ptx_reaches(Capability device) const {
    // PTX with a suffix is as narrow as its machine code.
    return has_ptx && suffix == 0 && device >= capability;
}

}  // namespace khub::plugin
