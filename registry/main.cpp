#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <list>

#include "arguments.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "command.hpp"

namespace khub::registry {
namespace {

/// Connects a subcommand to its node in the command tree, and holds its parsed options.
struct Binding {
    const Subcommand* subcommand = nullptr;
    const Command* command = nullptr;
    std::map<std::string_view, bool> flags;
    std::map<std::string_view, std::optional<std::string>> values;
    std::map<std::string_view, Strings> lists;
};

Command& parent_of(Command& root, const Strings& words) {
    const std::map<std::string, std::string> groups{
        {"token", "Make, list and revoke tokens"},
        {"namespace", "Choose which namespaces a mirror keeps local"}};
    if (words.size() == 1) {
        return root;
    }
    const auto known = std::ranges::find(root.children, words[0], &Command::name);
    return known != root.children.end() ? *known
                                        : root.add(words[0], Section::hosting, groups.at(words[0]));
}

void add_command(Command& root, const Subcommand& subcommand, Binding& binding) {
    const Strings words = split(subcommand.name, ' ');
    Command& command =
        parent_of(root, words).add(words.back(), Section::hosting, std::string(subcommand.summary));
    command.example(fmt::format("{} {} {}", root.name, subcommand.name, subcommand.example));
    for (const OptionSpec& spec : subcommand.options) {
        const std::string name(spec.name);
        const std::string help(spec.help);
        if (!name.starts_with('-')) {
            command.argument(name, &binding.values[spec.name], help).required();
        } else if (spec.placeholder.empty()) {
            command.flag(name, binding.flags[spec.name], help);
        } else if (spec.repeatable) {
            command.option(name, std::string(spec.placeholder), &binding.lists[spec.name], help);
        } else {
            command.option(name, std::string(spec.placeholder), &binding.values[spec.name], help);
        }
    }
    binding.subcommand = &subcommand;
    binding.command = &command;
}

Arguments arguments_of(const Binding& binding) {
    Arguments arguments{binding.lists};
    for (const auto& [name, value] : binding.values) {
        arguments.given[name] = value ? Strings{*value} : Strings();
    }
    for (const auto& [name, is_set] : binding.flags) {
        arguments.given[name] = is_set ? Strings{"true"} : Strings();
    }
    std::erase_if(arguments.given, [](const auto& entry) { return entry.second.empty(); });
    for (const auto& [name, values] : arguments.given) {
        if (contains(values, "")) {
            throw Error(Errc::usage, fmt::format("`{}` may not be empty", name));
        }
    }
    return arguments;
}

int run(const Strings& words) {
    auto subcommands = admin_commands();
    subcommands.insert(subcommands.begin(), serve_command());
    Command root{.name = "khub-registry", .summary = "Serve and maintain a registry of kernels"};
    root.example("khub-registry serve ./registry")
        .example("khub-registry token create ./registry --name ci --write acme");
    std::list<Binding> bindings;
    for (const Subcommand& subcommand : subcommands) {
        add_command(root, subcommand, bindings.emplace_back());
    }
    const ParsedArguments parsed = parse_arguments(root, words);
    if (parsed.command == nullptr) {
        // No arguments is an error, so that a service started without a subcommand does not appear
        // to succeed.
        fmt::print(words.empty() ? stderr : stdout, "{}", parsed.text);
        return words.empty() ? exit_status(Errc::usage) : 0;
    }
    const Binding& chosen = *std::ranges::find(bindings, parsed.command, &Binding::command);
    try {
        return chosen.subcommand->run(arguments_of(chosen));
    } catch (const Error& error) {
        const bool is_about_usage = error.code() == Errc::usage || error.os_code() == EACCES;
        throw is_about_usage
            ? with_next_step(error, fmt::format("{} {}", root.name, chosen.subcommand->name))
            : error;
    }
}

}  // namespace
}  // namespace khub::registry

int main(int count, char** words) {
    using namespace khub;
    // Ignore SIGXFSZ, so that exceeding the file size limit fails the write instead of killing the
    // process.
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        return registry::run({words + 1, words + count});
    } catch (const Error& error) {
        fmt::print(stderr, "error: {}\n", printable(error.message()));
        for (const auto& note : error.notes()) {
            fmt::print(stderr, "  {}\n", printable(note));
        }
        if (!error.hint().empty()) {
            fmt::print(stderr, "\nhint: {}\n", printable(error.hint()));
        }
        return exit_status(error.code());
    } catch (const std::exception& error) {
        fmt::print(stderr, "error: {}\n", printable(error.what()));
        return 1;
    }
}
