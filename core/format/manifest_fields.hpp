#pragma once

#include "format/manifest.hpp"

// Helpers shared by the files that read `build.toml`. Their errors give the value's position.

namespace khub::manifest_fields {

/// Reads a string that must be in `allowed`. `noun` names the kind of value in the error.
const std::string& one_of(const Value& value, std::string_view noun, const Strings& allowed);
std::optional<Version> optional_version(const Value& table, std::string_view key);
std::optional<Strings> optional_strings(const Value& table, std::string_view key);
/// Reads a path, which must stay inside the kernel's folder, and returns it as written.
const std::string& read_path(const Value& value);
Strings read_paths(const std::vector<Value>& items);

/// Fills `manifest.kernels`; its edition and framework must be known.
void read_kernel_tables(const Value& document, Manifest& manifest, Strings& warnings);

}  // namespace khub::manifest_fields
