#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "binary/native_library.hpp"
#include "format/schema.hpp"

namespace khub {

/// What the symbol of a tvm-ffi function starts with.
inline constexpr std::string_view tvm_ffi_prefix = "__tvm_ffi_";

/// From an operation's name, without its namespace, to the Torch schemas found for it. A tvm-ffi
/// function has none.
using FoundOperations = std::map<std::string, Strings>;

/// The library's `__tvm_ffi_` exports, and the string literals in it that are Torch schemas.
///
/// A schema that is put together at run time or inferred from C++ types leaves no such literal.
FoundOperations find_operations(const NativeLibrary& library);

}  // namespace khub
