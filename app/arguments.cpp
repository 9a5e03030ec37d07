#include "arguments.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.hpp"
#include "base/khub_version.hpp"
#include "help.hpp"

namespace khub {
namespace {

Error usage_error(const CommandPath& path, const std::string& message,
                  const std::string& suggestion = {}) {
    return Error(Errc::usage, message)
        .with_hint(suggestion.empty() ? fmt::format("see `{} --help`", full_name(path))
                                      : suggestion);
}

std::vector<const Parameter*> parameters_of(const CommandPath& path) {
    std::vector<const Parameter*> parameters;
    for (const Command* command : path) {
        for (const Parameter& parameter : command->parameters) {
            parameters.push_back(&parameter);
        }
    }
    return parameters;
}

/// The index of the first word, from `at` on, that is neither an option nor an option's value.
std::size_t first_positional(const CommandPath& path, const Strings& words, std::size_t at) {
    const auto parameters = parameters_of(path);
    for (; at < words.size() && words[at].starts_with('-') && words[at] != "--"; ++at) {
        const bool takes_value =
            std::any_of(parameters.begin(), parameters.end(), [&](const Parameter* parameter) {
                return !std::holds_alternative<bool*>(parameter->destination) &&
                       contains(split(parameter->name, ','), words[at]);
            });
        at += takes_value ? 1 : 0;
    }
    return std::min(at, words.size());
}

/// Takes the command's names out of `words`. Only the chosen command is then given to CLI11, which
/// keeps start-up short.
CommandPath take_command(const Command& root, Strings& words) {
    CommandPath path = {&root};
    while (!path.back()->children.empty()) {
        const std::size_t at = first_positional(path, words, 0);
        if (at == words.size()) {
            break;
        }
        const std::string name = words[at];
        words.erase(words.begin() + static_cast<std::ptrdiff_t>(at));
        if (name == "help") {
            words.emplace_back("--help");
            continue;
        }
        Strings names;
        const Command* chosen = nullptr;
        for (const Command& child : path.back()->children) {
            names.push_back(child.name);
            chosen = child.name == name ? &child : chosen;
        }
        if (chosen == nullptr) {
            throw usage_error(path, fmt::format("`{}` has no command `{}`", full_name(path), name),
                              did_you_mean(name, names));
        }
        path.push_back(chosen);
    }
    return path;
}

void bind(CLI::App& app, const Parameter& parameter) {
    CLI::Option* option = nullptr;
    if (bool* const* flag = std::get_if<bool*>(&parameter.destination)) {
        option = app.add_flag(parameter.name, **flag);
    } else if (int* const* number = std::get_if<int*>(&parameter.destination)) {
        option = app.add_option(parameter.name, **number);
    } else if (Strings* const* list = std::get_if<Strings*>(&parameter.destination)) {
        // CLI11's own lists would split a value such as `[a,b]`, and JSON with it.
        option = app.add_option(parameter.name,
                                CLI::callback_t([values = *list](const CLI::results_t& given) {
                                    *values = given;
                                    return true;
                                }),
                                "");
        if (parameter.name.starts_with('-')) {
            option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
        } else {
            option->expected(1, -1)->allow_extra_args();
        }
    } else {
        option = app.add_option_function<std::string>(
            parameter.name, [&parameter](const std::string& value) {
                if (std::string* const* text = std::get_if<std::string*>(&parameter.destination)) {
                    **text = value;
                } else {
                    *std::get<std::optional<std::string>*>(parameter.destination) = value;
                }
            });
    }
    option->required(parameter.required);
    if (!parameter.choices.empty()) {
        option->check([&parameter](const std::string& value) {
            return contains(parameter.choices, value)
                       ? std::string()
                       : fmt::format("`{}` is not one of {}", value, join(parameter.choices, ", "));
        });
    }
}

/// CLI11 would give `--cache=` the next word as its value, as after `--cache=$UNSET`.
void refuse_empty_values(const CommandPath& path, const Strings& words) {
    for (std::size_t at = 0; at < words.size() && words[at] != "--"; ++at) {
        const std::string& word = words[at];
        if (word.starts_with("--") && word.find('=') == word.size() - 1) {
            throw usage_error(path, fmt::format("`{}` has no value after its `=`", word));
        }
    }
}

void refuse_leftovers(const CommandPath& path, Strings leftovers) {
    std::erase(leftovers, "--");
    if (leftovers.empty()) {
        return;
    }
    const std::string& word = leftovers.front();
    if (!word.starts_with('-')) {
        throw usage_error(path, fmt::format("`{}` takes no argument `{}`", full_name(path), word));
    }
    Strings names;
    for (const Parameter* parameter : parameters_of(path)) {
        names.push_back(split(parameter->name, ',').back());
    }
    const std::string name = split(word, '=').front();
    throw usage_error(path, fmt::format("`{}` has no option `{}`", full_name(path), name),
                      did_you_mean(name, names));
}

}  // namespace

ParsedArguments parse_arguments(const Command& root, Strings arguments) {
    const CommandPath path = take_command(root, arguments);
    const Command& command = *path.back();
    if (command.rest != nullptr) {
        const auto start =
            arguments.begin() + static_cast<std::ptrdiff_t>(first_positional(path, arguments, 0));
        command.rest->assign(start != arguments.end() && *start == "--" ? start + 1 : start,
                             arguments.end());
        arguments.erase(start, arguments.end());
    }
    if (contains(arguments, "--help") || contains(arguments, "-h") ||
        (path.size() == 1 && arguments.empty())) {
        return {.text = help_text(path)};
    }
    if (path.size() == 1 && (contains(arguments, "--version") || contains(arguments, "-V"))) {
        return {.text = fmt::format("khub {}\n", khub_version())};
    }

    refuse_empty_values(path, arguments);
    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    for (const Parameter* parameter : parameters_of(path)) {
        bind(app, *parameter);
    }
    std::reverse(arguments.begin(), arguments.end());
    try {
        app.parse(arguments);
    } catch (const CLI::ParseError& problem) {
        refuse_leftovers(path, app.remaining());
        throw usage_error(path, problem.what());
    }
    refuse_leftovers(path, app.remaining());
    if (!command.action) {
        Strings names;
        for (const Command& child : command.children) {
            names.push_back(child.name);
        }
        throw usage_error(
            path, fmt::format("`{}` needs a command: {}", full_name(path), join(names, ", ")));
    }
    return {.command = &command};
}

}  // namespace khub
