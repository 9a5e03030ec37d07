#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <string>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace khub {

inline void run_tool(Strings arguments) {
    const ProcessResult result = run_process({.arguments = std::move(arguments)});
    REQUIRE_MESSAGE(result.succeeded(), result.err);
}

/// Compiles C into the shared library `name` below `dir`, whose soname is its file's name.
inline fs::path compile_library(const TempDir& dir, const fs::path& name, std::string_view source,
                                const Strings& flags = {}) {
    const fs::path output = dir.path() / name;
    Strings command{"cc",
                    "-shared",
                    "-fPIC",
                    dir.write(name.string() + ".c", source),
                    "-o",
                    output,
                    "-Wl,--no-as-needed,-soname," + name.filename().string()};
    command.insert(command.end(), flags.begin(), flags.end());
    run_tool(command);
    return output;
}

/// Hands `read` the file cut short and with single bytes changed, every `step` bytes. It may only
/// succeed or throw `Errc::invalid_input`. Returns how many of the changed files it refused.
inline int count_refused_damage(const std::string& bytes, std::size_t step,
                                const std::function<void(std::string_view)>& read) {
    const auto refuses = [&](std::string_view damaged) {
        // A copy of the exact size lets a sanitizer see any read beyond it.
        const std::vector<char> copy(damaged.begin(), damaged.end());
        try {
            read({copy.data(), copy.size()});
            return false;
        } catch (const Error& error) {
            CHECK(error.code() == Errc::invalid_input);
            return true;
        }
    };
    int refused = 0;
    for (std::size_t offset = 0; offset < bytes.size(); offset += step) {
        refuses(std::string_view(bytes).substr(0, offset));
        std::string changed = bytes;
        changed[offset] = static_cast<char>(~changed[offset]);
        refused += refuses(changed) ? 1 : 0;
    }
    return refused;
}

}  // namespace khub
