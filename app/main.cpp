#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "arguments.hpp"
#include "command_tree.hpp"
#include "workflow/services.hpp"

namespace khub {
namespace {

int run(const Strings& arguments) {
    CommonOptions options;
    std::optional<Console> console;
    const auto fail = [&](const Error& error) {
        if (!console) {
            // The arguments did not parse, but a program that asked for JSON still expects it.
            const auto ours = std::find(arguments.begin(), arguments.end(), "--");
            console.emplace(
                ConsoleOptions{.json = std::find(arguments.begin(), ours, "--json") != ours});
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
            throw os_error("enter", *options.folder, errno).with_code(Errc::usage);
        }
        Services services(options.global, *console);
        const int status = parsed.command->action(services, *console);
        console->finish();
        return status;
    } catch (const Error& error) {
        return fail(error);
    } catch (const fs::filesystem_error& error) {
        return fail(os_error("use", error.path1().native(), error.code().value()));
    } catch (const std::exception& error) {
        return fail(Error(Errc::failure, error.what()));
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
