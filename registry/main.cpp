#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.hpp"
#include "base/khub_version.hpp"
#include "cli/commands.hpp"

namespace khub::registry {
namespace {

CLI::App& add_command(CLI::App& root, const Subcommand& command) {
    const std::map<std::string, std::string> groups{
        {"token", "Make, list and revoke tokens"},
        {"namespace", "Choose which namespaces a mirror keeps local"}};
    const auto words = split(command.name, ' ');
    auto* parent = &root;
    if (words.size() == 2) {
        const auto known =
            root.get_subcommands([&](CLI::App* group) { return group->get_name() == words[0]; });
        parent = known.empty() ? root.add_subcommand(words[0], groups.at(words[0])) : known[0];
        parent->require_subcommand(1);
    }
    auto& app = *parent->add_subcommand(words.back(), std::string(command.summary));
    for (const auto& spec : command.options) {
        const std::string name(spec.name);
        const std::string help(spec.help);
        if (!name.starts_with('-')) {
            app.add_option(name)->description(help)->required();
        } else if (spec.placeholder.empty()) {
            app.add_flag(name, help)->disable_flag_override();
        } else {
            app.add_option(name)
                ->description(help)
                ->type_name(std::string(spec.placeholder))
                ->multi_option_policy(spec.repeatable ? CLI::MultiOptionPolicy::TakeAll
                                                      : CLI::MultiOptionPolicy::Throw);
        }
    }
    return app;
}

Arguments arguments_of(const CLI::App& app, const Subcommand& command) {
    Arguments arguments;
    for (const auto& spec : command.options) {
        const auto& values = app.get_option(std::string(spec.name))->results();
        if (contains(values, "")) {
            throw Error(Errc::usage, fmt::format("`{}` may not be empty", spec.name));
        }
        if (!values.empty()) {
            arguments.given[spec.name] = values;
        }
    }
    return arguments;
}

int run(int count, char** words) {
    auto commands = admin_commands();
    commands.insert(commands.begin(), serve_command());
    CLI::App root("Serves and maintains a registry of kernels", "khub-registry");
    root.set_version_flag("--version", fmt::format("khub-registry {}", khub_version()));
    root.require_subcommand(1);
    int status = 0;
    for (const auto& command : commands) {
        auto& app = add_command(root, command);
        app.callback([&] { status = command.run(arguments_of(app, command)); });
    }
    try {
        root.parse(count, words);
    } catch (const CLI::Success& answer) {
        return root.exit(answer);
    } catch (const CLI::ParseError& error) {
        throw Error(Errc::usage, error.what()).with_hint("add `--help` to see what is expected");
    }
    return status;
}

}  // namespace
}  // namespace khub::registry

int main(int count, char** words) {
    using namespace khub;
    // A write beyond the limit on file size should fail like one on a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        return registry::run(count, words);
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
