#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

namespace khub {

/// The error that `action` throws; the test fails if it throws none.
inline Error error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error;
    }
    FAIL("no error was thrown");
    return {Errc::failure, ""};
}

/// Checks that the error's message, notes or hint hold `part`.
inline void check_mentions(const Error& error, const std::string& part) {
    const std::string text = join({error.message(), join(error.notes(), "\n"), error.hint()}, "\n");
    CHECK_MESSAGE(contains(text, part), "`" << part << "` is not in: " << text);
}

}  // namespace khub
