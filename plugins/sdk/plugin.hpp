#pragma once

/// The calls of a plugin that is written in C++ inside this tree. A plugin defines those that it
/// offers; the others answer "unsupported". An `Error` that one
/// throws reaches the caller with its code, notes and hint. docs/plugins.md has the JSON.

#include <string_view>

#include "base/value.hpp"

namespace khub::plugin {

Value describe(const Value& request);
Value normalize(const Value& request);
Value probe(const Value& request);
Value judge(const Value& request);
Value inspect(const Value& request);
Value install(const Value& request);
Value toolchain(const Value& request);

/// The answer of a call that is not offered.
Value unsupported();

/// An item of `options` in the answer to `describe`.
inline Value option(std::string_view name, std::string_view type, std::string_view help,
                    const Value& fallback = {}) {
    return Value::object({{"name", name}, {"type", type}, {"help", help}, {"default", fallback}});
}

/// The option that every probe of a GPU's memory fills.
inline Value memory_option() {
    return option("memory", "integer", "the device's memory in bytes");
}

}  // namespace khub::plugin
