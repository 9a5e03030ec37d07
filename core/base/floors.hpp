#pragma once

#include <map>
#include <string>
#include "base/value.hpp"
#include "base/version.hpp"

namespace khub {

/// The lowest version of each of `glibc`, `glibcxx`, `cxxabi`, `macos` and `ptx` that code needs.
using Floors = std::map<std::string, Version>;

/// Raises `floors[name]` to at least `version`.
void raise_floor(Floors& floors, const std::string& name, const Version& version);
void raise_floors(Floors& floors, const Floors& others);

/// Reads the member `floors`, which `table` need not have.
Floors floors_in(const Value& table);
Value write_floors(const Floors& floors);

}  // namespace khub
