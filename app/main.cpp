#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "arguments.hpp"
#include "command.hpp"
#include "command_tree.hpp"
#include "environment/discovery.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

/// For arguments that did not parse: whoever asked for JSON, or for no colour, still expects it.
ConsoleOptions console_options_in(const Strings& arguments) {
    ConsoleOptions options;
    const auto ours = std::find(arguments.begin(), arguments.end(), "--");
    for (auto word = arguments.begin(); word != ours; ++word) {
        options.json |= *word == "--json";
        for (const std::string when : {"always", "never"}) {
            if (*word == "--color=" + when ||
                (*word == "--color" && word + 1 != ours && word[1] == when)) {
                options.color = when;
            }
        }
    }
    return options;
}

int run(const Strings& arguments) {
    CommonOptions options;
    std::optional<Console> console;
    const auto fail = [&](const Error& error) {
        if (!console) {
            console.emplace(console_options_in(arguments));
        }
        console->fail(error);
        return exit_status(error.code());
    };
    try {
        const Command root = command_tree(options);
        const ParsedArguments parsed = parse_arguments(root, arguments);
        console.emplace(options.console);
        if (parsed.command == nullptr) {
            console->raw(parsed.text);
            return 0;
        }
        if (options.folder && chdir(options.folder->c_str()) != 0) {
            throw os_error("enter", *options.folder, errno)
                .with_code(Errc::usage)
                .with_hint("`-C` takes a folder that exists, and that you may enter");
        }
        drop_uvx_environment();
        Services services(options.global, *console);
        const int status = parsed.command->action(services, *console);
        console->finish();
        return status;
    } catch (const Error& error) {
        return fail(error);
    } catch (const fs::filesystem_error& error) {
        return fail(
            with_next_step(os_error("use", error.path1().native(), error.code().value()), "khub"));
    } catch (const std::exception& error) {
        return fail(with_next_step(Error(Errc::failure, error.what()), "khub"));
    }
}

}  // namespace
}  // namespace khub

int main(int argc, char** argv) {
    // A closed socket is an error for its transfer to handle; the console handles a closed pipe.
    std::signal(SIGPIPE, SIG_IGN);
    const int status = khub::run({argv + 1, argv + argc});
    // All that matters is written, and OpenSSL's clean-up alone would take a millisecond.
    std::fflush(nullptr);
    std::_Exit(status);
}
