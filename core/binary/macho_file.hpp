#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "base/version.hpp"
#include "binary/byte_view.hpp"

namespace khub {

/// A 64-bit Mach-O file. For a universal file, everything except `machines` describes the arm64
/// part, or the first part if there is no arm64 part.
///
/// Any member function throws `Errc::invalid_input` for a truncated or malformed file. Returned
/// views are valid as long as the file's bytes are.
class MachOFile {
public:
    /// The caller keeps `bytes` alive; `origin` names them in errors.
    MachOFile(std::string_view bytes, std::string origin);

    /// Whether `bytes` start with the magic number of a 64-bit or a universal file.
    static bool is_macho(std::string_view bytes);

    /// As variant names spell them: `aarch64`, `x86_64`.
    [[nodiscard]] const Strings& machines() const { return machines_; }
    /// A dynamic library or a bundle.
    [[nodiscard]] bool is_shared_library() const { return is_shared_library_; }
    /// Install names, such as `@rpath/libc10.dylib`.
    [[nodiscard]] const Strings& needed() const { return needed_; }
    /// The folders that `@rpath` stands for.
    [[nodiscard]] const Strings& search_paths() const { return search_paths_; }
    /// Absent if the file states no version, or is not built for macOS.
    [[nodiscard]] const std::optional<Version>& minimum_macos() const { return minimum_macos_; }
    /// The sections that hold constants and string literals.
    [[nodiscard]] const std::vector<std::string_view>& constants() const { return constants_; }

    /// External symbols, without the leading underscore that Mach-O adds.
    [[nodiscard]] std::vector<std::string_view> exports() const { return symbols(true); }
    [[nodiscard]] std::vector<std::string_view> imports() const { return symbols(false); }

private:
    ByteView choose_part(const ByteView& file);
    void read_command(const ByteView& image, const ByteView& command);
    void read_segment(const ByteView& image, const ByteView& command);
    [[nodiscard]] std::vector<std::string_view> symbols(bool defined) const;

    std::shared_ptr<const std::string> origin_;
    Strings machines_;
    bool is_shared_library_ = false;
    Strings needed_;
    Strings search_paths_;
    std::optional<Version> minimum_macos_;
    std::vector<std::string_view> constants_;
    ByteView symbols_;
    ByteView strings_;
};

}  // namespace khub
