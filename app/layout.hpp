#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace khub {

/// Breaks text between words. A word longer than `width` stays whole, so it can be copied.
Strings wrap_words(std::string_view text, std::size_t width);

/// The lines of a table with aligned columns. With a `width` other than 0, the last columns wrap,
/// or move below their row, to fit.
Strings lay_out_table(const std::vector<Strings>& rows, std::size_t width);

}  // namespace khub
