#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace khub::plugin {

/// A compute capability.
struct Capability {
    int major = 0;
    int minor = 0;

    /// Reads a device's `sm_90`. A suffix belongs to code, so `sm_90a` is the same device.
    static std::optional<Capability> of_device(std::string_view arch);

    /// `sm_90`.
    [[nodiscard]] std::string arch() const;
    friend auto operator<=>(const Capability&, const Capability&) = default;
};

inline constexpr Capability orin{8, 7};

/// An item of a build's `archs`: `8.0`, `9.0a`, `10.0f`, `12.0+PTX`.
struct DeclaredArch {
    enum class Reach {
        runs,
        /// NVIDIA's tools say no, and some users' reports say yes.
        disputed,
        fails,
    };

    Capability capability;
    /// `a`, `f` or 0.
    char suffix = 0;
    bool has_ptx = false;

    /// Also reads `sm_90a`. Nothing for another form, which a later toolkit may bring.
    static std::optional<DeclaredArch> parse(std::string_view text);

    [[nodiscard]] Reach machine_code_on(Capability device) const;
    /// Whether the driver could compile its PTX for the device, were it new enough.
    [[nodiscard]] bool ptx_reaches(Capability device) const;
};

}  // namespace khub::plugin
