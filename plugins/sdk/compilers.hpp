#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "base/process.hpp"
#include "base/value.hpp"

// What the plugins' `toolchain` calls share.

namespace khub::plugin {

inline Strings operator+(Strings left, const Strings& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

/// A variable such as `CXXFLAGS`, split at spaces.
inline Strings words_of_variable(const char* name) {
    Strings words = split(get_variable(name).value_or(""), ' ');
    std::erase(words, "");
    return words;
}

/// The command that a variable such as `CXX` names, else `usual`: a program's path, or words such
/// as `ccache g++`. Nothing if `usual` is not installed.
inline std::optional<Strings> find_compiler(const char* variable, const std::string& usual) {
    const auto named = get_nonempty_variable(variable);
    Strings command =
        named && !is_file(*named) ? words_of_variable(variable) : Strings{named.value_or(usual)};
    const auto program = command.empty() ? std::nullopt : find_program(command[0]);
    if (!program && named) {
        throw Error(Errc::failure,
                    fmt::format("{} names `{}`, which was not found", variable, *named));
    }
    if (!program) {
        return std::nullopt;
    }
    command[0] = fs::absolute(*program).string();
    return command;
}

/// All that a compiler prints when it is asked a question.
inline std::string ask_compiler(const Strings& arguments) {
    const ProcessResult result =
        run_process({.arguments = arguments, .variables = {{"LC_ALL", "C"}}});
    if (!result.succeeded()) {
        throw Error(Errc::failure, fmt::format("`{}` {}", shell_join(arguments), result.ending()))
            .with_notes(split_lines(result.err));
    }
    return result.out + result.err;
}

/// What follows `marker`, to the end of its line; empty if it is absent.
inline std::string text_after(const std::string& text, std::string_view marker) {
    const auto found = text.find(marker);
    const auto begin = found == std::string::npos ? text.size() : found + marker.size();
    return text.substr(begin, text.find('\n', begin) - begin);
}

/// GCC otherwise makes statics of inline functions process-wide, and two kernels would share them.
inline Strings private_statics_flags(const std::string& version_text) {
    return contains(version_text, "Free Software Foundation") ? Strings{"-fno-gnu-unique"}
                                                              : Strings{};
}

/// The words of a variable, but none for pinned compilers, since a release must not depend on the
/// environment.
inline Strings users_flags(const Value& request, const char* variable) {
    return request.find("pinned") != nullptr ? Strings{} : words_of_variable(variable);
}

/// khub calls a pinned GCC by a relative path. These keep it from making that path absolute, which
/// would reach the library through `__FILE__`.
inline Strings relative_path_flags(const Value& request) {
    return request.find("pinned") != nullptr
               ? Strings{"-no-canonical-prefixes", "-fno-canonical-system-headers"}
               : Strings{};
}

inline bool is_for_torch(const Value& request) {
    return request.at("framework").at("name") == Value("torch");
}

/// Flags that link those of Torch's libraries that this Torch has.
inline Strings torch_library_flags(const Value& request, const Strings& names) {
    const fs::path folder = request.at("framework").at("folder").as_string();
    Strings flags;
    for (const std::string& name : names) {
        if (is_for_torch(request) && is_file(folder / "lib" / ("lib" + name + ".so"))) {
            flags.push_back("-l" + name);
        }
    }
    return flags;
}

}  // namespace khub::plugin
