#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/version.hpp"
#include "binary/native_library.hpp"

namespace khub {

using SymbolNames = std::vector<std::string_view>;

bool is_python_symbol(std::string_view symbol);
/// Whether the symbol is in `c10`, `at`, `torch` or `caffe2`, other than in the header-only parts
/// of Torch's stable ABI.
bool is_torch_cxx_symbol(std::string_view symbol);
/// Whether this is a C++ symbol that, by its name, belongs to no framework, toolkit or standard
/// library.
bool is_own_cxx_symbol(std::string_view symbol);

/// Finds an import that exists only in libstdc++'s C++11 ABI, preferring one of Torch's symbols.
std::optional<std::string_view> find_cxx11_abi_symbol(const SymbolNames& imports);
/// Finds an import that shows that the library was compiled for libstdc++'s pre-C++11 ABI.
std::optional<std::string_view> find_cxx98_abi_symbol(const NativeLibrary& library);

/// The imports that are not part of a given release of a stable ABI.
struct StableAbiBreaks {
    SymbolNames outside;
    /// Symbols that joined the stable ABI in later releases. `needs` is the newest of those
    /// releases.
    SymbolNames too_new;
    Version needs;
};

/// Checks against CPython's stable ABI, which `abi3` in a variant name promises.
StableAbiBreaks check_python_stable_abi(const SymbolNames& imports, const Version& python);
StableAbiBreaks check_torch_stable_abi(const SymbolNames& imports, const Version& torch);

/// A symbol version that manylinux_2_28 does not offer.
struct ManylinuxExcess {
    std::string_view version;
    /// The newest version of the same family that manylinux_2_28 offers. Empty if `version` has no
    /// number.
    std::string_view limit;
    /// A symbol that is imported with this version, if there is one.
    std::string_view symbol;
};

/// For each family of symbol versions, the newest that the file needs and manylinux_2_28 lacks.
std::vector<ManylinuxExcess> check_manylinux(const ElfFile& file);
/// The unversioned imports that exist only in a libstdc++ newer than manylinux_2_28's. Torch's
/// wheels export parts of a newer libstdc++, and symbols resolve to those copies when Torch's
/// libraries come first on the build's command line.
std::vector<ManylinuxExcess> find_borrowed_libstdcxx_symbols(const ElfFile& file);

/// Whether every manylinux_2_28 system, or every Mac, has this needed library.
bool is_system_library(std::string_view name);
/// Whether this library comes with Torch, tvm-ffi or MLX.
bool is_framework_library(std::string_view name);

}  // namespace khub
