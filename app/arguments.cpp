#include "arguments.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/khub_version.hpp"
#include "help.hpp"
#include "suggestions.hpp"

namespace khub {
namespace {

Error usage_error(const CommandPath& path, const std::string& message,
                  const std::string& suggestion = {}) {
    return Error(Errc::usage, message)
        .with_hint(suggestion.empty() ? fmt::format("see `{} --help`", full_name(path))
                                      : suggestion);
}

/// For a command line of the wrong shape, where an example helps most.
Error shape_error(const CommandPath& path, const std::string& message,
                  const std::string& suggestion = {}) {
    const Strings& examples = path.back()->examples;
    return usage_error(path, message,
                       suggestion.empty() && !examples.empty()
                           ? fmt::format("for example, `{}`", examples.front())
                           : suggestion)
        .with_note("usage: " + usage_of(path));
}

std::string long_name(const Parameter& parameter) {
    return split(parameter.name, ',').back();
}

/// `` `--limit N` `` or `SPEC`, and what the help says of it.
std::string described(const Parameter& parameter) {
    const std::string first = split(parameter.help, ' ').front();
    const bool is_acronym = to_lower(first.substr(1)) != first.substr(1);
    return fmt::format("`{}` ({}{})", trim(long_name(parameter) + " " + parameter.placeholder),
                       is_acronym ? first : to_lower(first), parameter.help.substr(first.size()));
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
        const auto chosen = std::ranges::find(path.back()->children, name, &Command::name);
        if (chosen == path.back()->children.end()) {
            throw usage_error(path, fmt::format("`{}` has no command `{}`", full_name(path), name),
                              suggest_command(path, name));
        }
        path.push_back(&*chosen);
    }
    return path;
}

CLI::Option* bind(CLI::App& app, const Parameter& parameter) {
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
    return option;
}

using Bindings = std::vector<std::pair<const Parameter*, const CLI::Option*>>;

/// What is wrong with the values that were given, in the command's terms and not CLI11's.
void refuse_bad_values(const CommandPath& path, const Bindings& bindings) {
    for (const auto& [parameter, option] : bindings) {
        const Strings& values = option->results();
        const auto& destination = parameter->destination;
        if (values.empty() || std::holds_alternative<bool*>(destination)) {
            continue;
        }
        const std::string name = long_name(*parameter);
        if (values.size() > 1 && !std::holds_alternative<Strings*>(destination)) {
            throw usage_error(path, fmt::format("`{}` is given more than once", name),
                              "keep the one that you mean");
        }
        for (const std::string& value : values) {
            if (!parameter->choices.empty() && !contains(parameter->choices, value)) {
                throw usage_error(path,
                                  fmt::format("{}: `{}` is not one of {}", name, value,
                                              join(parameter->choices, ", ")),
                                  did_you_mean(value, parameter->choices));
            }
        }
    }
}

Error parse_failure(const CommandPath& path, const Bindings& bindings, const std::string& last_word,
                    const CLI::ParseError& problem) {
    const bool is_conversion = dynamic_cast<const CLI::ConversionError*>(&problem) != nullptr;
    for (const auto& [parameter, option] : bindings) {
        const auto& destination = parameter->destination;
        if (is_conversion && std::holds_alternative<int*>(destination) && option->count() > 0) {
            const std::string& value = option->results().back();
            if (const auto number = parse_integer(value); !number || !std::in_range<int>(*number)) {
                return usage_error(
                    path,
                    fmt::format("`{}` needs a whole number{}, not `{}`", long_name(*parameter),
                                number ? " of at most nine digits" : "", value));
            }
        }
        if (!is_conversion && !std::holds_alternative<bool*>(destination) &&
            contains(split(parameter->name, ','), last_word)) {
            return usage_error(path, fmt::format("`{}` needs a value", last_word),
                               "write " + described(*parameter));
        }
    }
    return usage_error(path, problem.what());
}

void refuse_missing(const CommandPath& path, const Bindings& bindings) {
    const Command& command = *path.back();
    if (path.size() == 1 && !command.children.empty()) {
        throw usage_error(
            path, fmt::format("`{}` needs a command", command.name),
            fmt::format("`{0} --help` lists them, and `{0} --version` shows the version",
                        command.name));
    }
    if (!command.children.empty()) {
        Strings names;
        for (const Command& child : command.children) {
            names.push_back(child.name);
        }
        throw usage_error(
            path, fmt::format("`{}` needs a command: {}", full_name(path), join(names, ", ")));
    }
    for (const auto& [parameter, option] : bindings) {
        if (parameter->required && option->count() == 0) {
            throw shape_error(path,
                              fmt::format("`{}` needs {}", full_name(path), described(*parameter)));
        }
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
        // What follows `login` is likely to be a secret, which no log should get.
        throw shape_error(path,
                          path.back()->name == "login"
                              ? fmt::format("`{}` takes no argument", full_name(path))
                              : fmt::format("`{}` takes no argument `{}`", full_name(path), word),
                          suggest_for_argument(path, word));
    }
    const std::string name = split(word, '=').front();
    throw usage_error(path, fmt::format("`{}` has no option `{}`", full_name(path), name),
                      suggest_option(path, name));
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
        return {.text = fmt::format("{} {}\n", root.name, khub_version())};
    }

    refuse_empty_values(path, arguments);
    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    Bindings bindings;
    for (const Parameter* parameter : parameters_of(path)) {
        bindings.emplace_back(parameter, bind(app, *parameter));
    }
    const std::string last_word = arguments.empty() ? "" : arguments.back();
    std::reverse(arguments.begin(), arguments.end());
    std::optional<Error> failure;
    try {
        app.parse(arguments);
    } catch (const CLI::ParseError& problem) {
        failure = parse_failure(path, bindings, last_word, problem);
    }
    refuse_leftovers(path, app.remaining());
    refuse_bad_values(path, bindings);
    if (failure) {
        throw Error(*failure);
    }
    refuse_missing(path, bindings);
    return {.command = &command};
}

}  // namespace khub
