#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {

class Console;
class Services;

/// A command's heading in `khub --help`.
enum class Section { using_kernels, projects, authors, groups, hosting };

/// An option (`--repo-id`, `-o,--output`) or a positional argument (`SPEC`), and where it lands.
struct Parameter {
    std::string name;
    /// What stands for an option's value in the help: `FILE`.
    std::string placeholder;
    std::string help;
    std::variant<bool*, int*, std::string*, std::optional<std::string>*, Strings*> destination;
    bool required = false;
    /// The allowed values, if they are few.
    Strings choices;
};

/// A command, described as data: parsing, help, completions and the manual all read it.
///
/// `commands/NAME.cpp` defines `void define_NAME(Command& root)`, which the build finds by the
/// file's name.
struct Command {
    /// Returns the exit status. Failures are thrown.
    using Action = std::function<int(Services&, Console&)>;
    using Destination = decltype(Parameter::destination);

    /// Adds a command to the root.
    Command& add(std::string child_name, Section child_section, std::string child_summary);
    /// Adds `GROUP NAME` to the root; `command.cpp` lists the groups.
    Command& add_to_group(std::string_view group, std::string child_name,
                          std::string child_summary);

    /// A paragraph for the help, for what the summary and the options leave unsaid.
    Command& explain(std::string paragraph);
    /// A command line for the help. Every command has at least one.
    Command& example(std::string line);
    Command& flag(std::string flag_name, bool& destination, std::string help);
    /// With a `Strings` destination it may be repeated.
    Command& option(std::string option_name, std::string placeholder, Destination destination,
                    std::string help);
    /// With a `Strings` destination it takes all that remain.
    Command& argument(std::string argument_name, Destination destination, std::string help);
    /// These two qualify the parameter that was added last.
    Command& required();
    Command& choices(Strings allowed);
    /// Hands over everything from the first positional argument on, options too.
    Command& passes_rest(Strings& destination);

    /// Calls `run(*options, services, console)`, and keeps the options alive until then.
    template <typename Options, typename Run>
    void runs(const std::shared_ptr<Options>& options, Run run) {
        action = [options, run](Services& services, Console& console) {
            return run(*options, services, console);
        };
    }

    std::string name;
    Section section = Section::using_kernels;
    std::string summary;
    std::string explanation;
    Strings examples;
    std::vector<Parameter> parameters;
    Strings* rest = nullptr;
    Action action;
    std::list<Command> children;
};

/// Gives an error that has no hint of its own the one that holds for its whole kind. `command` is
/// the full name of the command that failed.
Error with_next_step(const Error& error, std::string_view command);

}  // namespace khub
