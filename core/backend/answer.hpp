#pragma once

#include <optional>
#include <string_view>

#include "base/value.hpp"

namespace khub {

/// Reads what a plugin answered: nothing for "unsupported". Throws the error that it reports, or
/// `Errc::failure` for text that is no answer.
std::optional<Value> read_answer(std::string_view text, std::string_view backend,
                                 std::string_view call_name);

}  // namespace khub
