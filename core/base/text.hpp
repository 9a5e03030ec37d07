#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khub {

using Strings = std::vector<std::string>;

/// Keeps empty parts, so `split("", ',')` has one.
Strings split(std::string_view text, char separator);
/// Lines without their `\n` or `\r\n`.
Strings split_lines(std::string_view text);
std::string join(const Strings& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool contains(std::string_view text, std::string_view part);
bool contains(const Strings& items, std::string_view item);
/// Appends `item` unless it is already there.
void add_unique(Strings& items, std::string item);

/// The whole of `text` as a number, or nothing.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);

/// Shell-style matching, in which `*` also matches `/`.
bool glob_match(std::string_view pattern, std::string_view text);

/// The candidate that `word` is most likely a misspelling of.
std::optional<std::string> closest_match(std::string_view word, const Strings& candidates);
/// "did you mean `x`?", or empty when nothing is close.
std::string did_you_mean(std::string_view word, const Strings& candidates);

/// Escapes control characters and invalid UTF-8, so that others' text cannot drive a terminal.
/// Newlines and tabs stay.
std::string printable(std::string_view text);

/// Quotes a word for a POSIX shell where it needs it.
std::string shell_quote(std::string_view word);
std::string shell_join(const Strings& words);

/// `512 B`, `1.5 MiB`.
std::string format_size(std::uint64_t bytes);
/// `1 file`, `2 files`.
std::string count_of(std::size_t count, std::string_view noun);

/// A file that `khub_embed` (cmake/embed.cmake) compiled in.
struct EmbeddedFile {
    std::string_view name;
    std::string_view content;
};

}  // namespace khub
