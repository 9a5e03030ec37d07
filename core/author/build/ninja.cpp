#include "author/build/ninja.hpp"

#include <fmt/format.h>

#include "base/json.hpp"

namespace khub {
namespace {

constexpr std::string_view rules = R"(
rule compile
  command = $line
  description = $label
  depfile = $headers
  deps = gcc

rule link
  command = $line
  description = $label
)";

void refuse_characters(std::string_view text, std::string_view characters, std::string_view what) {
    if (text.find_first_of(characters) != std::string_view::npos) {
        throw Error(Errc::invalid_input,
                    fmt::format("Ninja cannot take {}, as in {}", what, to_json(text)));
    }
}

std::string as_value(std::string_view text) {
    refuse_characters(text, std::string_view("\n\r\0", 3), "a line break or NUL in a flag or path");
    return replace_all(text, "$", "$$");
}

std::string as_path(std::string_view path) {
    refuse_characters(path, "|", "`|` in a path");
    return replace_all(replace_all(as_value(path), " ", "$ "), ":", "$:");
}

std::string command_line(const BuildStep& step) {
    Strings words;
    for (const std::string& argument : step.arguments) {
        words.push_back(as_value(shell_quote(argument)));
    }
    if (step.bare_dollars) {
        words.push_back(as_value("&& sed -i 's/[$]/$$/g' " + shell_quote(step.depfile)));
    }
    return join(words, " ");
}

}  // namespace

std::string ninja_text(const std::vector<BuildStep>& steps, const std::string& work_folder) {
    std::string text =
        fmt::format("# Written by `khub build`.\nbuilddir = {}\n{}", as_value(work_folder), rules);
    for (const BuildStep& step : steps) {
        text += fmt::format("\nbuild {}: {}", as_path(step.output),
                            step.depfile.empty() ? "link" : "compile");
        for (const std::string& input : step.inputs) {
            text += " " + as_path(input);
        }
        text += fmt::format("\n  line = {}\n  label = {}\n", command_line(step),
                            as_value(step.description));
        if (!step.depfile.empty()) {
            text += fmt::format("  headers = {}\n", as_value(step.depfile));
        }
    }
    return text;
}

std::string compile_commands_text(const std::vector<BuildStep>& steps, const fs::path& folder) {
    Value entries = Value::array();
    for (const BuildStep& step : steps) {
        if (!step.depfile.empty()) {
            entries.push_back(Value::object({{"directory", folder.string()},
                                             {"file", step.inputs.front()},
                                             {"arguments", step.arguments},
                                             {"output", step.output}}));
        }
    }
    return to_pretty_json(entries) + "\n";
}

}  // namespace khub
