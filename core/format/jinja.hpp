#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/value.hpp"

namespace khub {

inline constexpr std::size_t max_template_depth = 32;
inline constexpr std::size_t max_template_steps = 200'000;
inline constexpr std::size_t max_rendered_bytes = std::size_t{1} << 20;

/// Renders the subset of Jinja that kernel cards use. As in kernel-builder, the line break after a
/// block tag and the text's final line break are dropped.
///
/// It has `if`, `elif`, `else`, `for`, `raw`, comments and `-` at a tag's ends; names, indexes,
/// literals, `==`, `!=`, `not`, `and`, `or`; and the filters `default`, `join`, `length`, `lower`
/// and `upper`. Anything else is `Errc::invalid_input`, with `origin` and the line.
std::string render_jinja(std::string_view text, const Value& variables, std::string_view origin);

}  // namespace khub
