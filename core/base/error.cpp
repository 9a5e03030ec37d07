#include "base/error.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

namespace khub {
namespace {

struct ErrcFacts {
    std::string_view name;
    int exit_status;
};

ErrcFacts facts_of(Errc code) {
    switch (code) {
        case Errc::failure:
            break;
        case Errc::io:
            return {"io", 1};
        case Errc::usage:
            return {"usage", 2};
        case Errc::invalid_input:
            return {"invalid_input", 2};
        case Errc::not_found:
            return {"not_found", 3};
        case Errc::no_matching_build:
            return {"no_matching_build", 3};
        case Errc::link_check:
            return {"link_check", 3};
        case Errc::network:
            return {"network", 4};
        case Errc::unauthorized:
            return {"unauthorized", 4};
        case Errc::offline:
            return {"offline", 4};
        case Errc::integrity:
            return {"integrity", 5};
        case Errc::untrusted:
            return {"untrusted", 5};
        case Errc::publish_check:
            return {"publish_check", 5};
        case Errc::lock_outdated:
            return {"lock_outdated", 6};
        case Errc::yanked:
            return {"yanked", 7};
    }
    return {"failure", 1};
}

}  // namespace

std::string_view to_string(Errc code) {
    return facts_of(code).name;
}

int exit_status(Errc code) {
    return facts_of(code).exit_status;
}

Error::Error(Errc code, std::string message) : code_(code), message_(std::move(message)) {}

Error Error::with_note(std::string note) const {
    Error copy = *this;
    copy.notes_.push_back(std::move(note));
    return copy;
}

Error Error::with_notes(const std::vector<std::string>& notes) const {
    Error copy = *this;
    copy.notes_.insert(copy.notes_.end(), notes.begin(), notes.end());
    return copy;
}

Error Error::with_hint(std::string hint) const {
    Error copy = *this;
    copy.hint_ = std::move(hint);
    return copy;
}

Error Error::with_code(Errc code) const {
    Error copy = *this;
    copy.code_ = code;
    return copy;
}

Error Error::as_unreachable() const {
    Error copy = *this;
    copy.is_unreachable_ = true;
    return copy;
}

bool Error::is_system_fault() const {
    constexpr std::array about_the_file = {0, ENOENT, ENOTDIR, EISDIR, ELOOP, ENAMETOOLONG, EACCES};
    return std::ranges::find(about_the_file, os_code_) == about_the_file.end();
}

Error Error::as_misplaced() const {
    Error copy = *this;
    copy.is_misplaced_ = true;
    return copy;
}

Error Error::with_context(std::string_view context) const {
    Error copy = *this;
    copy.message_ = fmt::format("{}: {}", context, message_);
    return copy;
}

Error os_error(std::string_view action, std::string_view subject, int number) {
    Error error(Errc::io, fmt::format("cannot {} `{}`: {}", action, subject,
                                      std::generic_category().message(number)));
    error.os_code_ = number;
    if (number == ENOSPC || number == EDQUOT) {
        error.hint_ = "free some space (`khub cache gc` may help) and run the command again";
    } else if (number == EMFILE) {
        error.hint_ = "raise the limit on open files, as in `ulimit -n 1024`";
    }
    return error;
}

}  // namespace khub
