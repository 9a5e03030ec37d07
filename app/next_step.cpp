#include "next_step.hpp"

#include <fmt/format.h>

#include <cerrno>

#include "base/text.hpp"

namespace khub {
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
