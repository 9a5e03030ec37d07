#include "layout.hpp"

#include <algorithm>
#include <utility>

namespace khub {
namespace {

constexpr std::size_t gap = 2;

std::size_t columns_of(std::string_view text) {
    return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

/// Where each column starts, and after them where the last one ends.
std::vector<std::size_t> column_starts(const std::vector<Strings>& rows) {
    std::vector<std::size_t> widths;
    for (const Strings& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], columns_of(row[column]));
        }
    }
    std::vector<std::size_t> starts = {0};
    for (const std::size_t width : widths) {
        starts.push_back(starts.back() + width + gap);
    }
    return starts;
}

}  // namespace

Strings wrap_words(std::string_view text, std::size_t width) {
    Strings lines = {""};
    for (const std::string& word : split(text, ' ')) {
        if (!lines.back().empty() && columns_of(lines.back()) + 1 + columns_of(word) > width) {
            lines.emplace_back();
        }
        lines.back() += lines.back().empty() ? word : " " + word;
    }
    return lines;
}

Strings lay_out_table(const std::vector<Strings>& rows, std::size_t width) {
    constexpr std::size_t narrowest_wrap = 24;
    constexpr std::size_t indent_below = 4;
    const std::vector<std::size_t> starts = column_starts(rows);
    const std::size_t count = starts.size() - 1;
    // The columns before this one stand as they are; the rest are wrapped together.
    std::size_t wrapped = count;
    while (width != 0 && wrapped > 1 && starts[wrapped] > width + gap) {
        --wrapped;
    }
    const bool beside = wrapped + 1 == count && starts[wrapped] + narrowest_wrap <= width;
    const std::size_t indent = beside ? starts[wrapped] : indent_below;

    Strings lines;
    for (const Strings& row : rows) {
        std::string line;
        Strings rest;
        for (std::size_t column = 0; column < row.size(); ++column) {
            if (row[column].empty()) {
                continue;
            }
            if (column < wrapped) {
                line.append(starts[column] - columns_of(line), ' ').append(row[column]);
            } else {
                rest.push_back(row[column]);
            }
        }
        lines.push_back(line);
        bool continues_row = beside;
        for (const std::string& part :
             rest.empty() ? Strings()
                          : wrap_words(join(rest, "  "), std::max(width, indent + 1) - indent)) {
            if (!std::exchange(continues_row, false)) {
                lines.emplace_back();
            }
            lines.back().append(indent - columns_of(lines.back()), ' ').append(part);
        }
    }
    return lines;
}

}  // namespace khub
