#pragma once

#include <string>

#include "base/value.hpp"

namespace khub {

/// Parses a string value, and gives its place to an error from a parser that knows none.
template <typename Parse>
auto parse_at(const Value& value, Parse parse) {
    const std::string& text = value.as_string();
    try {
        return parse(text);
    } catch (const Error& error) {
        throw value.error(error.message()).with_notes(error.notes()).with_hint(error.hint());
    }
}

}  // namespace khub
