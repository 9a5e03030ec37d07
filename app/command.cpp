#include "command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <map>

namespace khub {

Command& Command::add(std::string child_name, Section child_section, std::string child_summary) {
    return children.emplace_back(Command{.name = std::move(child_name),
                                         .section = child_section,
                                         .summary = std::move(child_summary)});
}

Command& Command::add_to_group(std::string_view group, std::string child_name,
                               std::string child_summary) {
    static const std::map<std::string_view, std::string_view> summaries = {
        {"auth", "Keep tokens for hubs"},
        {"bundle", "Carry a project's kernels across an air gap"},
        {"cache", "Look after the cache"},
        {"catalog", "Show the tags, aliases and operations that khub knows"},
        {"key", "Make signing keys"},
        {"target", "Describe machines, and name those of a project"},
    };
    const auto found = std::ranges::find_if(
        children, [group](const Command& child) { return child.name == group; });
    Command& parent = found != children.end() ? *found
                                              : add(std::string(group), Section::groups,
                                                    std::string(summaries.at(group)));
    return parent.add(std::move(child_name), Section::groups, std::move(child_summary));
}

Command& Command::explain(std::string paragraph) {
    explanation = std::move(paragraph);
    return *this;
}

Command& Command::example(std::string line) {
    examples.push_back(std::move(line));
    return *this;
}

Command& Command::flag(std::string flag_name, bool& destination, std::string help) {
    return option(std::move(flag_name), "", &destination, std::move(help));
}

Command& Command::option(std::string option_name, std::string placeholder, Destination destination,
                         std::string help) {
    parameters.push_back(
        {std::move(option_name), std::move(placeholder), std::move(help), destination});
    return *this;
}

Command& Command::argument(std::string argument_name, Destination destination, std::string help) {
    return option(std::move(argument_name), "", destination, std::move(help));
}

Command& Command::required() {
    parameters.back().required = true;
    return *this;
}

Command& Command::choices(Strings allowed) {
    parameters.back().choices = std::move(allowed);
    return *this;
}

Command& Command::passes_rest(Strings& destination) {
    rest = &destination;
    return *this;
}

namespace {

std::string step_after_os_error(int number) {
    switch (number) {
        case EACCES:
        case EPERM:
        case EROFS:
            return "choose a path that you may use, or ask its owner for the permission";
        case ENOENT:
        case ENOTDIR:
        case EISDIR:
            return "check the path; a relative one starts in the working folder, or that of `-C`";
        default:
            return "`khub doctor` checks the cache and the environment";
    }
}

std::string step_after(const Error& error, std::string_view command) {
    std::string help = fmt::format("see `{} --help`", command);
    switch (error.code()) {
        case Errc::usage:
            return help;
        case Errc::invalid_input:
            return glob_match("*:[0-9]*:[0-9]*: *", error.message())
                       ? "correct the file at that line and column"
                       : help;
        case Errc::io:
            return step_after_os_error(error.os_code());
        case Errc::not_found:
            return "check the name; `khub search WORD` finds kernels, and `khub info NAME` lists "
                   "versions and builds";
        case Errc::no_matching_build:
        case Errc::link_check:
            return "`khub why SPEC` judges every build of a kernel";
        case Errc::network:
        case Errc::offline:
            return "try again; `khub doctor` checks the hub, and `-v` shows each request";
        case Errc::unauthorized:
            return "`khub auth whoami` shows the token's owner; `khub auth login` stores another";
        case Errc::integrity:
            return "get a fresh copy and try again; if this repeats, tell whoever published it";
        case Errc::untrusted:
            return "see `[trust]` in the project or the config, and ask the publisher who signs";
        case Errc::publish_check:
            return "correct these and build again; `khub check` repeats the checks without a hub";
        case Errc::lock_outdated:
        case Errc::yanked:
        case Errc::failure:
            break;
    }
    return "run it again with `-v` to see each step";
}

}  // namespace

Error with_next_step(const Error& error, std::string_view command) {
    return error.hint().empty() ? error.with_hint(step_after(error, command)) : error;
}

}  // namespace khub
