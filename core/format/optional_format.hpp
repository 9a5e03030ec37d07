#pragma once

#include <string_view>

#include "base/value.hpp"

namespace khub {

/// Checks the version of a table that people or other tools write: its `format`, which is 1 when
/// left out. Call it first, since a newer format may have keys that this khub would call unknown.
/// Throws `Errc::invalid_input`; `what` is as in "this config".
void require_first_format(const Value& table, std::string_view what);

}  // namespace khub
