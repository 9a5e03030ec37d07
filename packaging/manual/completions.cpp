#include <fmt/format.h>

#include "manual.hpp"

namespace khub {
namespace {

/// One spelling of an option.
struct Option {
    std::string name;
    const Parameter* parameter;

    [[nodiscard]] bool takes_value() const {
        return !std::holds_alternative<bool*>(parameter->destination);
    }
};

std::vector<Option> options_of(const Command& command) {
    std::vector<Option> options;
    for (const Parameter& parameter : command.parameters) {
        for (const std::string& name : split(parameter.name, ',')) {
            if (name.starts_with('-')) {
                options.push_back({name, &parameter});
            }
        }
    }
    return options;
}

/// Its own, and those of the commands above it.
std::vector<Option> options_of(const CommandPath& path) {
    std::vector<Option> options;
    for (const Command* command : path) {
        const auto own = options_of(*command);
        options.insert(options.end(), own.begin(), own.end());
    }
    return options;
}

/// `khub_cache_gc`.
std::string key_of(const CommandPath& path) {
    return replace_all(full_name(path), " ", "_");
}

std::string zsh_escaped(std::string text) {
    for (const char* special : {"\\", "[", "]", ":", "`", "$"}) {
        text = replace_all(text, special, fmt::format("\\{}", special));
    }
    return text;
}

std::string zsh_option(const Option& option) {
    const Parameter& parameter = *option.parameter;
    std::string spec = fmt::format("*{}[{}]", option.name, zsh_escaped(parameter.help));
    if (option.takes_value()) {
        spec += fmt::format(
            ":{}:{}", zsh_escaped(parameter.placeholder),
            parameter.choices.empty() ? "_files" : "(" + join(parameter.choices, " ") + ")");
    }
    return shell_quote(spec);
}

std::string zsh_function(const CommandPath& path) {
    const Command& command = *path.back();
    Strings specs = {"'--help[Show the help]'"};
    for (const Option& option : options_of(path)) {
        specs.push_back(zsh_option(option));
    }
    if (command.children.empty()) {
        specs.emplace_back(command.rest != nullptr ? "'*:: :_normal'" : "'*: :_files'");
        return fmt::format("_{}() {{\n    _arguments -S \\\n        {}\n}}\n\n", key_of(path),
                           join(specs, " \\\n        "));
    }
    Strings children;
    for (const Command& child : command.children) {
        children.push_back(shell_quote(child.name + ":" + child.summary));
    }
    return fmt::format(R"(_{0}() {{
    local context state state_descr line
    local -A opt_args
    local -a subcommands=(
        {1}
    )
    _arguments -A '-*' \
        {2} \
        '1: :->command' '*:: :->rest'
    case $state in
    command) _describe command subcommands ;;
    rest) (( $+functions[_{0}_$words[1]] )) && _{0}_$words[1] ;;
    esac
}}

)",
                       key_of(path), join(children, "\n        "), join(specs, " \\\n        "));
}

std::string fish_quoted(std::string_view text) {
    return "'" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "'";
}

std::string fish_option(const Option& option) {
    const Parameter& parameter = *option.parameter;
    std::string text = option.name.starts_with("--") ? "-l " + option.name.substr(2)
                                                     : "-s " + option.name.substr(1);
    if (!parameter.choices.empty()) {
        text += " -x -a " + fish_quoted(join(parameter.choices, " "));
    } else if (option.takes_value()) {
        text += " -r -F";
    }
    return text + " -d " + fish_quoted(parameter.help);
}

/// The options for every command whose values could be taken for a command's name.
Strings common_value_options(const Command& root) {
    Strings names;
    for (const Option& option : options_of(root)) {
        if (option.takes_value()) {
            names.push_back(option.name);
        }
    }
    return names;
}

Strings subcommand_keys(const Command& root) {
    Strings keys;
    for (const CommandPath& path : all_commands(root)) {
        keys.push_back(key_of(path));
    }
    keys.erase(keys.begin());
    return keys;
}

}  // namespace

std::string bash_completion(const Command& root) {
    std::string cases;
    for (const CommandPath& path : all_commands(root)) {
        Strings children;
        for (const Command& child : path.back()->children) {
            children.push_back(child.name);
        }
        Strings names = {"--help"};
        std::string values;
        for (const Option& option : options_of(path)) {
            names.push_back(option.name);
            if (option.takes_value()) {
                values += fmt::format(" [{}]={}", option.name,
                                      shell_quote(join(option.parameter->choices, " ")));
            }
        }
        cases += fmt::format(
            "    {})\n        commands={}\n        options={}\n        values=({})\n        ;;\n",
            key_of(path), shell_quote(join(children, " ")), shell_quote(join(names, " ")), values);
    }
    return fmt::format(R"(_khub() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
    local at=khub index word commands options offer
    local -A values
    COMPREPLY=()
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${{COMP_WORDS[index]}}
        case $word in
        --) return ;;
        {}) ((index++)) ;;
        *) case ${{at}}_$word in {}) at+=_$word ;; esac ;;
        esac
    done
    case $at in
{}    esac
    if [[ $previous == -* && ${{values[$previous]+set}} ]]; then
        offer=${{values[$previous]}}
    elif [[ $current == -* ]]; then
        offer=$options
    else
        offer=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$current")
}}

complete -o default -F _khub khub
)",
                       join(common_value_options(root), " | "), join(subcommand_keys(root), " | "),
                       cases);
}

std::string zsh_completion(const Command& root) {
    std::string text = "#compdef khub\n\n";
    for (const CommandPath& path : all_commands(root)) {
        text += zsh_function(path);
    }
    return text + "_khub \"$@\"\n";
}

std::string fish_completion(const Command& root) {
    std::string text =
        fmt::format(R"(function __khub_at
    set -l at khub
    set -l previous ''
    for word in (commandline -opc)[2..-1]
        if test "$word" = --
            return 1
        else if not contains -- "$previous" {}
            contains -- "$at"_"$word" {}
            and set at "$at"_"$word"
        end
        set previous $word
    end
    test $at = $argv[1]
end

complete -c khub -l help -d 'Show the help'
)",
                    join(common_value_options(root), " "), join(subcommand_keys(root), " "));
    for (const CommandPath& path : all_commands(root)) {
        const std::string here = fmt::format("-n '__khub_at {}' ", key_of(path));
        for (const Command& child : path.back()->children) {
            text += fmt::format("complete -c khub {}-f -a {} -d {}\n", here, child.name,
                                fish_quoted(child.summary));
        }
        for (const Option& option : options_of(*path.back())) {
            text += fmt::format("complete -c khub {}{}\n", path.size() == 1 ? "" : here,
                                fish_option(option));
        }
    }
    return text;
}

}  // namespace khub
