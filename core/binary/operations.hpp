#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "binary/native_library.hpp"

namespace khub {

inline constexpr std::size_t max_schema_bytes = 8192;

/// From an operation's name, without its namespace, to the Torch schemas found for it. A tvm-ffi
/// function has none.
using FoundOperations = std::map<std::string, Strings>;

/// The library's `__tvm_ffi_` exports, and the string literals in it that are Torch schemas.
///
/// A schema that is put together at run time or inferred from C++ types leaves no such literal.
FoundOperations find_operations(const NativeLibrary& library);

/// A schema without its namespace and the spaces that mean nothing, for comparing two.
std::string normalize_schema(std::string_view schema);

}  // namespace khub
