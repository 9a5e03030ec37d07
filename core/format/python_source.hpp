#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace khub {

inline constexpr std::size_t max_python_source_bytes = std::size_t{1} << 20;

struct PythonToken {
    /// A number counts as a word.
    enum class Kind { word, string, sign };

    Kind kind = Kind::sign;
    /// A string's text comes without its prefix and quotes; escapes are left as written.
    std::string_view text;

    [[nodiscard]] bool is(std::string_view word_or_sign) const {
        return kind != Kind::string && text == word_or_sign;
    }
};

struct PythonStatement {
    /// Whether the statement is inside a function, class, `if`, `try` or other block, so that
    /// importing the module may not run it.
    bool nested = false;
    std::vector<PythonToken> tokens;
};

/// Splits Python source into statements, without running or validating it. The tokens point into
/// `source`.
std::vector<PythonStatement> split_python_statements(std::string_view source);

/// A module's `__all__`.
struct PublicNames {
    /// Sorted; absent if the module never mentions `__all__`.
    std::optional<Strings> names;
    /// Whether `__all__` is computed, so that only running the module would give the whole list.
    bool computed = false;
};

/// Follows `=`, `+=`, `extend` and `append` with literal strings at the top level.
PublicNames read_public_names(std::string_view source);

}  // namespace khub
