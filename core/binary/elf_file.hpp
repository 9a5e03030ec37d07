#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/version.hpp"
#include "binary/byte_view.hpp"

namespace khub {

inline constexpr std::size_t max_needed_libraries = 1024;
inline constexpr std::size_t max_library_name_bytes = 4096;
inline constexpr std::size_t max_symbol_versions = 32768;
inline constexpr std::size_t max_binary_symbols = 2'000'000;
inline constexpr std::size_t max_binary_sections = 1'000'000;

struct ElfSection {
    std::string_view name;
    /// Empty for a section that takes no room in the file.
    ByteView content;
};

/// A symbol version that a file needs: `GLIBC_2.28` of `libc.so.6`.
struct ElfVersionNeed {
    std::string_view library;
    std::string_view version;
    /// The file still loads if a weak version is missing.
    bool weak = false;
};

/// A dynamic symbol that a file leaves undefined.
struct ElfImport {
    enum class Use {
        at_load,
        /// Only called, so a loader that binds lazily looks it up at the first call.
        on_call,
        /// No relocation refers to the symbol, so it is never looked up.
        never,
    };

    std::string_view name;
    /// Both are empty for a symbol without a version.
    std::string_view version;
    std::string_view library;
    bool weak = false;
    Use use = Use::at_load;
};

/// A 64-bit little-endian ELF file. Like the dynamic linker, this class reads it through the
/// program headers, so stripped files work too. Only the pages that a query needs are touched.
///
/// Any member function throws `Errc::invalid_input` for a truncated or malformed file. Returned
/// views are valid as long as the file's bytes are.
class ElfFile {
public:
    /// The caller keeps `bytes` alive; `origin` names them in errors.
    ElfFile(std::string_view bytes, std::string origin);
    /// Maps the file. Copies share the mapping.
    static ElfFile open(const fs::path& path);

    /// Whether `bytes` start with ELF's magic number.
    static bool is_elf(std::string_view bytes);

    /// As variant names spell it: `x86_64`, `aarch64`.
    [[nodiscard]] std::string machine() const;
    /// False for an object file, a device image or a program, even a position-independent one.
    [[nodiscard]] bool is_shared_library() const;

    [[nodiscard]] std::vector<ElfSection> sections() const;
    [[nodiscard]] std::optional<ByteView> find_section(std::string_view name) const;

    /// Empty if the file has no soname.
    [[nodiscard]] const std::string& soname() const { return soname_; }
    [[nodiscard]] const Strings& needed() const { return needed_; }
    /// Folders as written, with `$ORIGIN`. A file with a `runpath` has no `rpath`.
    [[nodiscard]] const Strings& rpath() const { return rpath_; }
    [[nodiscard]] const Strings& runpath() const { return runpath_; }

    /// The names of the dynamic symbols that the file defines.
    [[nodiscard]] std::vector<std::string_view> exports() const;
    [[nodiscard]] std::vector<ElfImport> imports() const;
    /// Whether the dynamic linker would resolve `symbol` to this file. Uses the file's hash table.
    [[nodiscard]] bool defines(std::string_view symbol, std::string_view version = {}) const;

    [[nodiscard]] const std::vector<ElfVersionNeed>& version_needs() const { return needs_; }
    [[nodiscard]] const std::vector<std::string_view>& version_definitions() const {
        return definitions_;
    }
    /// The oldest `glibc`, `glibcxx` and `cxxabi` that the file runs with. Each is present only if
    /// the file needs symbol versions of that family.
    [[nodiscard]] Floors floors() const;

    /// N if the file is marked as needing x86-64-vN instructions, or 0 if it has no such mark.
    [[nodiscard]] int x86_level() const;
    [[nodiscard]] bool needs_executable_stack() const;
    /// The size of the file's thread-local storage if it must be at a fixed offset in every thread,
    /// else 0. glibc reserves little such space for libraries that are opened with `dlopen`.
    [[nodiscard]] std::uint64_t static_tls_bytes() const;

    /// Page sizes, in bytes.
    struct PageLimits {
        /// The largest page size that the file was built for, by its segments' alignment.
        std::uint64_t stated = 0;
        /// The largest page size with which the segments can be mapped at all.
        std::uint64_t possible = 0;
    };
    [[nodiscard]] PageLimits page_limits() const;

private:
    struct Storage;
    struct Segment {
        std::uint64_t address = 0;
        ByteView content;
    };
    using Tags = std::map<std::int64_t, std::uint64_t>;

    explicit ElfFile(std::shared_ptr<const Storage> storage);
    void read_segments();
    void read_dynamic(const ByteView& entries);
    void read_versions();
    /// From the address that a dynamic tag holds to the end of its segment; empty without the tag.
    [[nodiscard]] ByteView tagged(std::int64_t tag, std::string_view what) const;
    [[nodiscard]] std::uint64_t tag_value(std::int64_t tag) const;
    [[nodiscard]] std::uint32_t hashed_symbol_count() const;
    [[nodiscard]] std::vector<ElfImport::Use> symbol_uses() const;
    [[nodiscard]] bool binds(std::uint32_t index, std::string_view symbol,
                             std::string_view version) const;
    [[nodiscard]] std::uint16_t version_index(std::uint32_t symbol) const;

    std::shared_ptr<const Storage> storage_;
    ByteView file_;
    std::vector<Segment> segments_;
    Tags tags_;
    ByteView strings_;
    ByteView symbols_;
    ByteView symbol_versions_;
    ByteView gnu_hash_;
    ByteView sysv_hash_;
    std::string soname_;
    Strings needed_;
    Strings rpath_;
    Strings runpath_;
    std::vector<ElfVersionNeed> needs_;
    std::vector<std::string_view> definitions_;
    /// By version index; `library` is empty for a definition.
    std::map<std::uint16_t, ElfVersionNeed> versions_;
};

/// Whether `bytes` are a Git LFS pointer: the stub that git checks out when LFS is not installed.
bool is_lfs_pointer(std::string_view bytes);
/// The rest of an error message that starts with the name of such a pointer file.
inline constexpr std::string_view lfs_pointer_fault =
    "is only a Git LFS pointer to the real file; `git lfs pull` in the checkout that it came from "
    "fetches that";

/// A symbol version such as `GLIBCXX_3.4.30`, split at its last underscore.
struct SymbolVersion {
    std::string_view family;
    Version number;

    /// Returns nothing for a version without a number, such as `GLIBC_PRIVATE`.
    static std::optional<SymbolVersion> parse(std::string_view text);
};

}  // namespace khub
