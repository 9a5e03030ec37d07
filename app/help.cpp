#include "help.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "layout.hpp"

namespace khub {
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
