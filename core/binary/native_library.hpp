#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "binary/elf_file.hpp"
#include "format/schema.hpp"

namespace khub {

/// What an ELF and a Mach-O file both have.
struct NativeLibrary {
    /// `linux` or `darwin`.
    std::string os;
    /// Only a universal Mach-O file has more than one.
    Strings machines;
    bool is_shared_library = false;
    Strings needed;
    /// Where the dynamic linker looks for `needed`: `RPATH`, `RUNPATH` or `LC_RPATH`, as written.
    Strings search_paths;
    Floors floors;
    std::vector<std::string_view> exports;
    /// The required imports. An ELF file's weak imports are left out.
    std::vector<std::string_view> imports;
    /// The parts of the file that hold string literals.
    std::vector<std::string_view> constants;
    /// Set for an ELF file, for queries that Mach-O has no equivalent of.
    std::optional<ElfFile> elf;
    /// Keeps the views above valid when the library was opened by path.
    std::shared_ptr<const MappedFile> mapping;

    /// Returns nothing for a file that is neither ELF nor Mach-O. Throws `Errc::invalid_input` for
    /// a malformed file.
    static std::optional<NativeLibrary> open(const fs::path& path);
    static std::optional<NativeLibrary> read(std::string_view bytes, const std::string& origin);
};

/// Whether a file is named like a shared library: `x.so`, `libx.so.1.2`, `x.dylib`.
bool has_library_name(std::string_view path);

/// The file's name up to its first dot, which for a Python extension is the module's name.
std::string library_stem(std::string_view path);

/// What the symbol of a tvm-ffi function starts with.
inline constexpr std::string_view tvm_ffi_prefix = "__tvm_ffi_";

/// From an operation's name, without its namespace, to the Torch schemas found for it. A tvm-ffi
/// function has none.
using FoundOperations = std::map<std::string, Strings>;

/// The library's `__tvm_ffi_` exports, and the string literals in it that are Torch schemas.
///
/// This misses schemas that are assembled at run time or inferred from C++ types.
FoundOperations find_operations(const NativeLibrary& library);

}  // namespace khub
