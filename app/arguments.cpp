#include "arguments.hpp"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <utility>

#include "base/version.hpp"
#include "layout.hpp"

namespace khub {
namespace {

// What was probably meant by a word that `path`'s command does not take. Each answer is a hint, or
// empty if there is no good guess.

std::string suggest_command(const CommandPath& path, const std::string& word);

/// Words that pip, uv, cargo and their like have taught, and what does that job here.
struct Habit {
    /// A pattern for the command's full name.
    std::string_view command;
    std::string_view words;
    std::string_view advice;
};

constexpr std::string_view token_advice =
    "a token in a command line can be seen by others; `khub auth login` asks for it or reads it "
    "from stdin, and KHUB_TOKEN works too";

constexpr Habit habits[] = {
    {"khub", "version", "did you mean `khub --version`?"},
    {"khub", "ls", "did you mean `khub list`?"},
    {"khub", "show", "did you mean `khub info`?"},
    {"khub", "find", "did you mean `khub search`?"},
    {"khub", "exec", "did you mean `khub run`?"},
    {"khub", "upload push release", "did you mean `khub publish`?"},
    {"khub", "config env", "`khub doctor` shows each setting, and where it comes from"},
    {"khub", "freeze", "`khub list` shows what is installed; `khub add` pins a kernel in a lock"},
    {"khub", "upgrade",
     "`khub install SPEC --upgrade` upgrades one kernel, and `khub update` a project"},
    {"khub", "init create", "`khub add SPEC` starts a project, and `khub new NAME` a kernel"},
    {"khub", "rm delete",
     "`khub uninstall` takes a kernel out of the environment, and `khub remove` out of a project"},
    {"khub", "download fetch pull get", "`khub install SPEC --no-link` only fills the cache"},
    {"khub", "compile", "`khub build` compiles a kernel, and `khub lock` pins a project"},
    {"khub", "unyank", "did you mean `khub yank --undo`?"},
    {"khub cache", "clean clear prune purge rm", "did you mean `khub cache gc`?"},
    {"khub *", "--index-url --extra-index-url --index -i --endpoint --registry",
     "`--hub URL` chooses the hub"},
    {"khub *", "--token", token_advice},
    {"khub *", "--gpu --arch --device --cuda --torch --platform",
     "`--target` describes a machine, as in `--target nvidia/h100,torch=2.13,cuda=13.0`"},
    {"khub install", "-r --requirement",
     "a project lists its kernels in `khub.toml`: `khub add SPEC` writes it, and `khub sync` "
     "installs it"},
    {"khub install", "-e --editable",
     "`khub install ./DIR --build` compiles a folder and installs it; run it again after an edit"},
    {"khub install", "--force --force-reinstall --reinstall",
     "a damaged build is repaired unasked, and `--upgrade` asks the hub for a newer one"},
    {"khub install", "--version --revision", "write it in the spec: `NAME@2` or `NAME@rev:BRANCH`"},
    {"khub add", "--version --revision", "write it in the spec: `NAME@2` or `NAME@rev:BRANCH`"},
    {"khub uninstall", "-y --yes", "khub asks no question, so leave it out"},
};

std::string habit_advice(const CommandPath& path, const std::string& word) {
    const std::string command = full_name(path);
    for (const Habit& habit : habits) {
        if (glob_match(habit.command, command) && contains(split(habit.words, ' '), word)) {
            return std::string(habit.advice);
        }
    }
    return "";
}

/// The one name that `word` is the start of, else the nearest in spelling.
std::string guess_among(const std::string& word, Strings names) {
    constexpr std::size_t shortest_start = 3;
    const auto starts = [&word](const std::string& name) { return name.starts_with(word); };
    if (word.size() - std::min(word.find_first_not_of('-'), word.size()) >= shortest_start &&
        std::ranges::count_if(names, starts) == 1) {
        return fmt::format("did you mean `{}`?", *std::ranges::find_if(names, starts));
    }
    return did_you_mean(word, names);
}

/// The full names of the commands below `path` that pass `test`, in backticks.
template <typename Test>
Strings commands_that(CommandPath path, const Test& test) {
    Strings found;
    const Command& parent = *path.back();
    path.emplace_back();
    for (const Command& child : parent.children) {
        path.back() = &child;
        if (test(child)) {
            found.push_back(fmt::format("`{}`", full_name(path)));
        }
        for (std::string& below : commands_that(path, test)) {
            found.push_back(std::move(below));
        }
    }
    return found;
}

std::string suggest_command(const CommandPath& path, const std::string& word) {
    if (std::string advice = habit_advice(path, word); !advice.empty()) {
        return advice;
    }
    // `login` for `auth login`, and `cache install` for `install`.
    const Strings elsewhere =
        commands_that({path.front()}, [&word](const Command& one) { return one.name == word; });
    if (!elsewhere.empty()) {
        return fmt::format("did you mean {}?", join(elsewhere, " or "));
    }
    Strings names;
    for (const Command& child : path.back()->children) {
        names.push_back(child.name);
    }
    return guess_among(word == "ls" ? "list" : word, names);
}

std::string suggest_option(const CommandPath& path, const std::string& word) {
    if (std::string advice = habit_advice(path, word); !advice.empty()) {
        return advice;
    }
    // Any letter is near any other, so only long names are guessed.
    Strings names;
    for (const Command* command : path) {
        for (const Parameter& parameter : command->parameters) {
            if (std::string name = split(parameter.name, ',').back(); name.starts_with("--")) {
                names.push_back(std::move(name));
            }
        }
    }
    const Strings owners = commands_that({path.front()}, [&word](const Command& one) {
        return std::ranges::any_of(one.parameters, [&word](const Parameter& parameter) {
            return contains(split(parameter.name, ','), word);
        });
    });
    if (!owners.empty()) {
        return fmt::format("it is an option of {}", join(owners, ", "));
    }
    return guess_among(word.starts_with("--") ? word : "-" + word, names);
}

/// For a positional argument that is left over.
std::string suggest_for_argument(const CommandPath& path, const std::string& word) {
    const std::string command = full_name(path);
    if (command == "khub auth login") {
        return std::string(token_advice);
    }
    if (command.starts_with("khub ") && contains(word, "=")) {
        return "a target is one word, joined by commas: `nvidia/h100,torch=2.13,cuda=13.0`";
    }
    return "";
}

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
        const bool takes_value = std::ranges::any_of(parameters, [&](const Parameter* parameter) {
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
    std::ranges::reverse(arguments);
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
