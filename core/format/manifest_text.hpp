#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace khub {

/// The text of a manifest's document, with a header for each table.
std::string write_manifest_text(const Value& document);

/// `text`, changed only where it differs from `wanted`, so that comments and layout stay. Nothing
/// if that cannot be done, as when a table written with dotted keys has to change.
std::optional<std::string> edit_manifest_text(std::string_view text, const Value& wanted);

}  // namespace khub
