#pragma once

#include "format/manifest.hpp"

// The parts of the manifest's reader that its files share. All throw with the value's place.

namespace khub::manifest_fields {

/// The string, which must be in `allowed`; `noun` says what it is.
const std::string& one_of(const Value& value, std::string_view noun, const Strings& allowed);
std::optional<Version> optional_version(const Value& table, std::string_view key);
std::optional<Strings> optional_strings(const Value& table, std::string_view key);
/// A path that stays inside the kernel's folder, as it was written.
const std::string& read_path(const Value& value);
Strings read_paths(const std::vector<Value>& items);

/// Fills `manifest.kernels`; its edition and framework must be known.
void read_kernel_tables(const Value& document, Manifest& manifest, Strings& warnings);

}  // namespace khub::manifest_fields
