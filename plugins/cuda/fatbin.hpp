#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "base/version.hpp"
#include "binary/byte_view.hpp"

namespace khub::plugin {

/// An image that expands beyond this, or comes after this much in all, is taken to hold code.
inline constexpr std::uint64_t max_expanded_image_bytes = std::uint64_t{16} << 20;
inline constexpr std::uint64_t max_expanded_fatbin_bytes = std::uint64_t{128} << 20;

inline constexpr std::size_t max_fatbin_parts = 256;

/// The device code in a `.nv_fatbin` section. Images without a function do not count: nvcc adds one
/// when it links, and one for each source file that has no kernel.
struct Fatbin {
    struct Arch {
        /// 90 for `sm_90`.
        std::uint32_t number = 0;
        /// Empty, `a` or `f`.
        std::string suffix;

        /// `9.0a`.
        [[nodiscard]] std::string to_string() const;
        friend auto operator<=>(const Arch&, const Arch&) = default;
    };

    struct Code {
        bool sass = false;
        /// The highest version of the PTX language among the images; absent without PTX.
        std::optional<Version> ptx;
        /// Input for the device linker, which does not run as it is.
        bool lto = false;

        friend bool operator==(const Code&, const Code&) = default;
    };
    using CodeByArch = std::map<Arch, Code>;

    /// The source files that were compiled for the same archs.
    struct Part {
        CodeByArch code;
        std::size_t count = 1;
    };

    /// Of all source files together.
    CodeByArch code;
    /// At most `max_fatbin_parts`.
    std::vector<Part> parts;
    /// Whether some machine code is compressed with zstd, which old drivers cannot expand.
    bool zstd_sass = false;

    /// Throws `Errc::invalid_input` for a truncated or malformed section.
    static Fatbin read(ByteView section);

    /// As `metadata.json` lists them: `8.0`, `9.0a`, `12.0+PTX`.
    [[nodiscard]] Strings archs() const { return archs_of(code); }
    static Strings archs_of(const CodeByArch& code);
};

}  // namespace khub::plugin
