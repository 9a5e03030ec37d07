#include <fmt/format.h>

#include <cerrno>

#include "base/version.hpp"
#include "runtime/api/boundary.hpp"
#include "runtime/tvm_ffi.hpp"

namespace khub {
namespace {

thread_local std::string last_error;

khub_status status_of(const Error& error) {
    if (const auto* stated = dynamic_cast<const StatusError*>(&error)) {
        return stated->status();
    }
    switch (error.code()) {
        case Errc::usage:
        case Errc::invalid_input:
            return KHUB_ERROR_INVALID;
        case Errc::not_found:
            return KHUB_ERROR_NOT_FOUND;
        case Errc::no_matching_build:
            return KHUB_ERROR_NO_BUILD;
        case Errc::integrity:
        case Errc::untrusted:
            return KHUB_ERROR_INTEGRITY;
        default:
            return error.os_code() == ENOENT ? KHUB_ERROR_NOT_FOUND : KHUB_ERROR_OTHER;
    }
}

khub_status describe_current_exception() {
    try {
        throw;
    } catch (const Error& error) {
        last_error = error.message();
        for (const std::string& note : error.notes()) {
            last_error += "\n  " + note;
        }
        last_error += error.hint().empty() ? "" : "\nhint: " + error.hint();
        return status_of(error);
    } catch (const std::exception& error) {
        last_error = error.what();
        return KHUB_ERROR_OTHER;
    }
}

}  // namespace

khub_status record_failure() noexcept {
    try {
        return describe_current_exception();
    } catch (...) {
        last_error = "unknown error";  // Short enough not to allocate.
        return KHUB_ERROR_OTHER;
    }
}

void refuse_null(const char* name) {
    throw Error(Errc::usage, fmt::format("`{}` is NULL", name));
}

void refuse_options_size(std::size_t size, std::size_t known) {
    throw Error(Errc::usage, size < known
                                 ? fmt::format("the options' `size` is {}, not {}", size, known)
                                 : "the options use a member that needs a newer libkhub");
}

}  // namespace khub

const char* khub_version() {
    // The view is of a string literal, so it is null-terminated and never dangles.
    return khub::khub_version().data();
}

const char* khub_last_error() {
    return khub::last_error.c_str();
}
