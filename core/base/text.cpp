#include "base/text.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/encoding.hpp"

namespace khub {
namespace {

/// The number of edits that turn `left` into `right`. Swapping adjacent letters is one edit.
std::size_t edit_distance(std::string_view left, std::string_view right) {
    std::vector<std::vector<std::size_t>> cost(left.size() + 1,
                                               std::vector<std::size_t>(right.size() + 1));
    for (std::size_t i = 0; i <= left.size(); ++i) {
        for (std::size_t j = 0; j <= right.size(); ++j) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                                   cost[i - 1][j - 1] + (left[i - 1] == right[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1]) {
                cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[left.size()][right.size()];
}

/// The length of the first UTF-8 character of `text`, or 0 if it is invalid or unsafe to print.
std::size_t printable_length(std::string_view text) {
    const auto [point, length] = first_character(text).value_or(Utf8Character());
    const bool is_control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    const bool reorders_text =
        (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return (is_control && point != '\n' && point != '\t') || reorders_text ? 0 : length;
}

}  // namespace

Strings split(std::string_view text, char separator) {
    Strings parts;
    for (auto end = text.find(separator); end != std::string_view::npos;
         end = text.find(separator)) {
        parts.emplace_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.emplace_back(text);
    return parts;
}

Strings split_lines(std::string_view text) {
    Strings lines = split(text, '\n');
    if (lines.back().empty()) {
        lines.pop_back();
    }
    for (std::string& line : lines) {
        if (line.ends_with('\r')) {
            line.pop_back();
        }
    }
    return lines;
}

std::string join(const Strings& parts, std::string_view separator) {
    return fmt::to_string(fmt::join(parts, separator));
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view space = " \t\r\n";
    const auto first = text.find_first_not_of(space);
    if (first == std::string_view::npos) {
        return {};
    }
    return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string to_lower(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return lower;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (auto at = text.find(from); !from.empty() && at != std::string_view::npos;
         at = text.find(from)) {
        result.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    result.append(text);
    return result;
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

bool contains(const Strings& items, std::string_view item) {
    return std::find(items.begin(), items.end(), item) != items.end();
}

void add_unique(Strings& items, std::string item) {
    if (!contains(items, item)) {
        items.push_back(std::move(item));
    }
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
    std::int64_t number = 0;
    const char* end = text.data() + text.size();
    const auto [stop, problem] = std::from_chars(text.data(), end, number, base);
    if (problem != std::errc() || stop != end) {
        return std::nullopt;
    }
    return number;
}

bool glob_match(std::string_view pattern, std::string_view text) {
    return fnmatch(std::string(pattern).c_str(), std::string(text).c_str(), FNM_NOESCAPE) == 0;
}

std::optional<std::string> closest_match(std::string_view word, const Strings& candidates) {
    constexpr std::size_t longest_word = 200;
    if (word.size() > longest_word) {
        return std::nullopt;
    }
    const auto normalized = [](std::string_view text) {
        return replace_all(to_lower(text), "_", "-");
    };
    const std::string wanted = normalized(word);
    std::optional<std::string> best;
    std::size_t best_distance = std::clamp<std::size_t>(word.size() / 3, 1, 3) + 1;
    for (const std::string& candidate : candidates) {
        if (candidate.size() >= word.size() + best_distance ||
            word.size() >= candidate.size() + best_distance) {
            continue;
        }
        const std::size_t distance = edit_distance(wanted, normalized(candidate));
        if (distance < best_distance) {
            best = candidate;
            best_distance = distance;
        }
    }
    return best;
}

std::string did_you_mean(std::string_view word, const Strings& candidates) {
    const auto match = closest_match(word, candidates);
    return match ? fmt::format("did you mean `{}`?", *match) : "";
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        if (length == 0) {
            result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        }
        result += text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

std::string shell_quote(std::string_view word) {
    constexpr std::string_view plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";
    if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
        return std::string(word);
    }
    return "'" + replace_all(word, "'", "'\\''") + "'";
}

std::string shell_join(const Strings& words) {
    Strings quoted;
    for (const std::string& word : words) {
        quoted.push_back(shell_quote(word));
    }
    return join(quoted, " ");
}

std::string format_size(std::uint64_t bytes) {
    if (bytes < 1024) {
        return fmt::format("{} B", bytes);
    }
    constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
    double amount = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < units.size(); ++unit) {
        amount /= 1024;
    }
    return fmt::format("{:.1f} {}", amount, units[unit]);
}

std::string count_of(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace khub
