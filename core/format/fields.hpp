#pragma once

#include <string>
#include <string_view>

#include "base/value.hpp"

namespace khub {

// What many documents have in common. The readers throw `Errc::invalid_input` with the value's
// place.

/// `prefix`, then exactly so many lower-case hex digits.
const std::string& read_hex(const Value& value, std::size_t digits, std::string_view prefix = {});
const std::string& read_commit(const Value& value);
/// As `files_hash` gives it.
const std::string& read_files_hash(const Value& value);
/// A kernel's version.
int read_major(const Value& value);

/// The refusal of a stored file whose format is `found`, where this khub reads up to `known`.
Error newer_format_error(Errc code, std::string_view origin, std::int64_t found, int known);

/// Checks the version of a table that people or other tools write: its `format`, which is 1 when
/// left out. Call it first, since a newer format may have keys that this khub would call unknown.
/// Throws `Errc::invalid_input`; `what` is as in "this config".
void require_first_format(const Value& table, std::string_view what);

}  // namespace khub
