#include "layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace khub {
namespace {

constexpr std::size_t gap = 2;

std::size_t columns_of(std::string_view text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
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

/// The words of a text, where a `span in backticks` counts as one.
Strings words_of(std::string_view text) {
    Strings words;
    auto ticks_left = std::ranges::count(text, '`');
    bool in_span = false;
    for (const std::string& word : split(text, ' ')) {
        if (in_span) {
            words.back() += " " + word;
        } else {
            words.push_back(word);
        }
        const auto ticks = std::ranges::count(word, '`');
        ticks_left -= ticks;
        in_span = (in_span != (ticks % 2 == 1)) && ticks_left > 0;
    }
    return words;
}

Strings wrap(std::string_view text, std::size_t first_width, std::size_t width) {
    Strings lines = {""};
    for (const std::string& word : words_of(text)) {
        if (!lines.back().empty() && columns_of(lines.back()) + 1 + columns_of(word) >
                                         (lines.size() == 1 ? first_width : width)) {
            lines.emplace_back();
        }
        lines.back() += lines.back().empty() ? word : " " + word;
    }
    return lines;
}

std::size_t room_after(std::size_t indent, std::size_t width) {
    return std::max(width, indent + 1) - indent;
}

/// The first `kept` columns stand as they are. The rest wrap together, beside them or below.
Strings lay_out_rows(const std::vector<Strings>& rows, const std::vector<std::size_t>& starts,
                     std::size_t kept, bool beside, std::size_t width) {
    constexpr std::size_t indent_below = 4;
    const std::size_t indent = beside ? starts[kept] : indent_below;
    Strings lines;
    for (const Strings& row : rows) {
        std::string line;
        Strings rest;
        for (std::size_t column = 0; column < row.size(); ++column) {
            if (row[column].empty()) {
                continue;
            }
            if (column < kept) {
                line.append(starts[column] - columns_of(line), ' ').append(row[column]);
            } else {
                rest.push_back(row[column]);
            }
        }
        lines.push_back(line);
        bool continues_row = beside;
        for (const std::string& part :
             rest.empty() ? Strings() : wrap_words(join(rest, "  "), room_after(indent, width))) {
            const bool only_fits_below =
                indent + columns_of(part) > width && indent_below + columns_of(part) <= width;
            if (!std::exchange(continues_row, false) || only_fits_below) {
                lines.emplace_back();
            }
            lines.back()
                .append((only_fits_below ? indent_below : indent) - columns_of(lines.back()), ' ')
                .append(part);
        }
    }
    return lines;
}

/// Each row's first cell, and below it the others with their headings.
Strings lay_out_records(const std::vector<Strings>& rows, std::size_t width) {
    const Strings& headings = rows.front();
    Strings lines;
    for (const Strings& row : std::span(rows).subspan(1)) {
        std::vector<Strings> fields;
        for (std::size_t column = 1; column < std::min(row.size(), headings.size()); ++column) {
            if (!row[column].empty()) {
                fields.push_back({"  " + headings[column] + ":", row[column]});
            }
        }
        lines.push_back(row.front());
        for (std::string& line : lay_out_table(fields, width)) {
            lines.push_back(std::move(line));
        }
    }
    return lines;
}

}  // namespace

Strings wrap_words(std::string_view text, std::size_t width) {
    return wrap(text, width, width);
}

std::string wrap_text(std::string_view text, std::size_t width, std::size_t start) {
    Strings lines;
    for (const std::string& line : split(text, '\n')) {
        const std::size_t taken = std::exchange(start, 0);
        const std::size_t own = line.find_first_not_of(' ');
        if (width == 0 || own == std::string::npos || taken + columns_of(line) <= width) {
            lines.push_back(line);
            continue;
        }
        const std::size_t hanging = taken > 0 ? taken : own + gap;
        std::size_t indent = own;
        for (const std::string& part :
             wrap(line.substr(own), room_after(taken + own, width), room_after(hanging, width))) {
            lines.push_back(std::string(indent, ' ') + part);
            indent = hanging;
        }
    }
    return join(lines, "\n");
}

Strings lay_out_table(const std::vector<Strings>& rows, std::size_t width, bool has_headings) {
    constexpr std::size_t narrowest_wrap = 24;
    const std::vector<std::size_t> starts = column_starts(rows);
    const std::size_t count = starts.size() - 1;
    std::size_t kept = count;
    while (width != 0 && kept > 1 && starts[kept] > width + gap) {
        --kept;
    }
    const bool beside = kept + 1 == count && starts[kept] + narrowest_wrap <= width;
    if (has_headings && kept < count) {
        // A cell away from its heading could be taken for another column's.
        const auto wraps_in_place = [&](const Strings& row) {
            return row.size() < count || std::ranges::all_of(
                                             words_of(row.back()),
                                             [&](const std::string& word) {
                                                 return starts[kept] + columns_of(word) <= width;
                                             });
        };
        if (!beside || !std::ranges::all_of(rows, wraps_in_place)) {
            return lay_out_records(rows, width);
        }
    }
    return lay_out_rows(rows, starts, kept, beside, width);
}

namespace {

constexpr std::size_t help_width = 80;

bool is_option(const Parameter& parameter) {
    return parameter.name.starts_with('-');
}

std::string section(std::string_view heading, const std::vector<Strings>& rows) {
    std::string text;
    for (const std::string& line : lay_out_table(rows, help_width - 2)) {
        text += fmt::format("  {}\n", line);
    }
    return rows.empty() ? "" : fmt::format("\n{}:\n{}", heading, text);
}

std::vector<Strings> parameter_rows(const Command& command, bool options) {
    std::vector<Strings> rows;
    for (const Parameter& parameter : command.parameters) {
        if (is_option(parameter) == options) {
            rows.push_back(
                {std::string(
                     trim(replace_all(parameter.name, ",", ", ") + " " + parameter.placeholder)),
                 parameter.choices.empty()
                     ? parameter.help
                     : fmt::format("{} ({})", parameter.help, join(parameter.choices, ", "))});
        }
    }
    return rows;
}

std::string command_sections(const Command& command) {
    constexpr std::array headings = {"Using kernels", "Projects", "For authors", "Groups",
                                     "Hosting"};
    const bool has_several = std::ranges::any_of(command.children, [&](const Command& child) {
        return child.section != command.children.front().section;
    });
    std::string text;
    for (std::size_t index = 0; index < headings.size(); ++index) {
        std::vector<Strings> rows;
        for (const Command& child : command.children) {
            if (child.section == static_cast<Section>(index)) {
                rows.push_back({child.name, child.summary});
            }
        }
        text += section(has_several ? headings[index] : "Commands", rows);
    }
    return text;
}

}  // namespace

std::string full_name(const CommandPath& path) {
    Strings names;
    for (const Command* command : path) {
        names.push_back(command->name);
    }
    return join(names, " ");
}

std::string usage_of(const CommandPath& path) {
    const Command& command = *path.back();
    std::string usage =
        full_name(path) + (command.children.empty() ? " [OPTIONS]" : " COMMAND [OPTIONS]");
    for (const Parameter& parameter : command.parameters) {
        if (is_option(parameter)) {
            usage += parameter.required ? fmt::format(" {} {}", split(parameter.name, ',').back(),
                                                      parameter.placeholder)
                                        : "";
            continue;
        }
        const std::string name =
            parameter.name + (std::holds_alternative<Strings*>(parameter.destination) ? "..." : "");
        usage += parameter.required ? " " + name : fmt::format(" [{}]", name);
    }
    return command.rest != nullptr ? usage + " [--] COMMAND..." : usage;
}

std::string help_text(const CommandPath& path) {
    const Command& command = *path.back();
    const bool is_root = path.size() == 1;
    std::string text = fmt::format(
        "{}\n\nUsage: {}\n", join(wrap_words(command.summary, help_width), "\n"), usage_of(path));
    if (!command.explanation.empty()) {
        text += fmt::format("\n{}\n", join(wrap_words(command.explanation, help_width), "\n"));
    }
    text += command_sections(command);
    text += section("Arguments", parameter_rows(command, false));
    text +=
        section(is_root ? "Options for every command" : "Options", parameter_rows(command, true));

    Strings examples = command.examples;
    for (const Command& child : command.children) {
        if (!is_root && !child.examples.empty()) {
            examples.push_back(child.examples.front());
        }
    }
    text += fmt::format("\nExamples:\n  {}\n", join(examples, "\n  "));
    if (is_root) {
        text += fmt::format("\nSee `{0} COMMAND --help`, and `{0} --version`.\n", command.name);
    } else if (!path.front()->parameters.empty()) {
        text +=
            "\n`khub --help` lists the options for every command, such as --json and --target.\n";
    }
    return text;
}

}  // namespace khub
