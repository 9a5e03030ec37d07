#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/version.hpp"
#include "binary/native_library.hpp"

namespace khub {

using SymbolNames = std::vector<std::string_view>;

bool is_python_symbol(std::string_view symbol);
/// In `c10`, `at`, `torch` or `caffe2`, but not in the header-only parts of the stable ABI.
bool is_torch_cxx_symbol(std::string_view symbol);
/// A C++ symbol whose name puts it in no framework, toolkit or standard library.
bool is_own_cxx_symbol(std::string_view symbol);

/// An import that exists only in libstdc++'s C++11 ABI; one of Torch's, if there is one.
std::optional<std::string_view> find_cxx11_abi_symbol(const SymbolNames& imports);
/// An import that shows the library to be compiled for the ABI before that.
std::optional<std::string_view> find_cxx98_abi_symbol(const NativeLibrary& library);

/// The imports that break a promise to keep to a stable ABI as it was in some release.
struct StableAbiBreaks {
    SymbolNames outside;
    /// In the stable ABI, but only in later releases, of which `needs` is the latest.
    SymbolNames too_new;
    Version needs;
};

/// CPython's, which `abi3` in a name promises.
StableAbiBreaks check_python_stable_abi(const SymbolNames& imports, const Version& python);
StableAbiBreaks check_torch_stable_abi(const SymbolNames& imports, const Version& torch);

/// A symbol version that manylinux_2_28 does not offer.
struct ManylinuxExcess {
    std::string_view version;
    /// The newest of its family that is offered; empty for a version without a number.
    std::string_view limit;
    /// One symbol that has it, if any does.
    std::string_view symbol;
};

/// The newest such version of each family.
std::vector<ManylinuxExcess> check_manylinux(const ElfFile& file);
/// The imports that only a newer libstdc++ has, and that name no version. Torch's wheels export
/// parts of a newer libstdc++, and the linker binds to those where Torch comes first.
std::vector<ManylinuxExcess> find_borrowed_libstdcxx_symbols(const ElfFile& file);

/// Whether every manylinux_2_28 system, or every Mac, has this needed library.
bool is_system_library(std::string_view name);
/// Whether Torch, tvm-ffi or MLX brings it.
bool is_framework_library(std::string_view name);

}  // namespace khub
