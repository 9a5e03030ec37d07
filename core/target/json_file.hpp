#pragma once

#include "base/files.hpp"
#include "base/json.hpp"

namespace khub {

/// Reads a JSON file that the user named, so that a missing one is `Errc::invalid_input` too.
inline Value read_user_json(const fs::path& path, std::size_t limit) {
    try {
        return parse_json(read_file(path, limit), path.string());
    } catch (const Error& error) {
        throw error.with_code(Errc::invalid_input);
    }
}

}  // namespace khub
