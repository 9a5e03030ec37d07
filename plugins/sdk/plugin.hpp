#pragma once

#include "base/value.hpp"

/// The calls of a plugin that is written in C++ inside this tree. A plugin defines those that it
/// offers, each in the file of that name; the others answer "unsupported". An `Error` that one
/// throws reaches the caller with its code, notes and hint. docs/plugins.md has the JSON.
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

}  // namespace khub::plugin
