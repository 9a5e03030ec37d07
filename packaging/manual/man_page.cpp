#include <fmt/format.h>

#include "base/version.hpp"
#include "manual.hpp"

namespace khub {
namespace {

constexpr std::string_view description = R"(.SH DESCRIPTION
khub finds the build of a compute kernel that fits this machine, verifies it,
and makes it importable from Python.
It speaks the protocol, and uses the cache, of the Hugging Face Kernel Hub.
.PP
A SPEC is [OWNER/]NAME, then optionally @VERSION, @RANGE or @rev:REVISION.
One that starts with a dot or a slash is a folder of builds.
)";

constexpr std::string_view closing = R"(.SH EXIT STATUS
.IP 0
Done.
.IP 1
Any failure that is not listed here.
.IP 2
Bad usage, or a bad input file.
.IP 3
No such kernel, or no build fits or links.
.IP 4
The hub cannot be reached or refuses the token, or the kernel is not cached while offline.
.IP 5
An integrity, trust or publishing check failed.
.IP 6
The lock is missing or out of date.
.IP 7
A locked build is yanked.
.PP
\fBkhub run\fR returns its command's status.
.SH FILES
.IP "khub.toml, khub.lock"
A project, and the builds that it pins.
.IP "\(ti/.config/khub/config.toml"
The user's settings.
.SH SEE ALSO
The manual is in share/doc/khub, below the prefix that khub is installed in.
)";

/// Text that roff takes literally, at the start of a line too.
std::string roff(std::string_view text) {
    std::string result = replace_all(text, "\\", "\\e");
    for (const auto& [plain, escaped] : {std::pair{"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}}) {
        result = replace_all(result, plain, escaped);
    }
    return "\\&" + result;
}

std::string parameters_of(const Command& command) {
    std::string text;
    for (const Parameter& parameter : command.parameters) {
        const std::string choices =
            parameter.choices.empty() ? "" : fmt::format(" ({})", join(parameter.choices, ", "));
        text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n",
                            roff(replace_all(parameter.name, ",", ", ")),
                            roff(parameter.placeholder), roff(parameter.help + choices));
    }
    return text;
}

std::string examples_of(const Command& command) {
    std::string text;
    for (const std::string& example : command.examples) {
        text += roff("$ " + example) + "\n";
    }
    return text.empty() ? "" : fmt::format(".PP\n.EX\n{}.EE\n", text);
}

}  // namespace

std::string man_page(const Command& root) {
    std::string text = fmt::format(
        ".TH KHUB 1 \"\" \"khub {}\" \"User Commands\"\n.ad l\n.nh\n.SH NAME\nkhub \\- {}\n"
        ".SH SYNOPSIS\n\\fBkhub\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n{}{}"
        ".SH OPTIONS\nThese work after any command.\n{}.SH COMMANDS\n",
        khub_version(), root.summary, description, examples_of(root), parameters_of(root));
    for (const CommandPath& path : all_commands(root)) {
        const Command& command = *path.back();
        if (command.children.empty()) {
            text += fmt::format(".SS {}\n{}.\n{}{}{}", roff(usage_of(path)), roff(command.summary),
                                command.explanation.empty() ? "" : roff(command.explanation) + "\n",
                                parameters_of(command), examples_of(command));
        }
    }
    return text + std::string(closing);
}

}  // namespace khub
