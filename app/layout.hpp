#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "command.hpp"

namespace khub {

/// Breaks text between words. A word longer than `width` stays whole, so it can be copied, and so
/// does a `span in backticks`.
Strings wrap_words(std::string_view text, std::size_t width);

/// Wraps each line with a hanging indent, unless `width` is 0. The first starts at column `start`.
std::string wrap_text(std::string_view text, std::size_t width, std::size_t start = 0);

/// The lines of a table with aligned columns. With a `width` other than 0, the last column wraps to
/// fit. Where that is not enough, cells move below their row: each with its heading, if the first
/// row has those.
Strings lay_out_table(const std::vector<Strings>& rows, std::size_t width,
                      bool has_headings = false);

/// The root, then each command down to the one that is meant.
using CommandPath = std::vector<const Command*>;

/// `khub cache gc`.
std::string full_name(const CommandPath& path);

/// `khub why [OPTIONS] SPEC`.
std::string usage_of(const CommandPath& path);

/// What `--help` prints, 80 columns wide.
std::string help_text(const CommandPath& path);

}  // namespace khub
