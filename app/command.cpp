#include "command.hpp"

#include <algorithm>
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
    const auto found = std::find_if(children.begin(), children.end(),
                                    [group](const Command& child) { return child.name == group; });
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

}  // namespace khub
