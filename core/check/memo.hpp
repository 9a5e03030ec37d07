#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"
#include "environment/stamps.hpp"

namespace khub {

/// An answer that is kept in the user's cache while some files stay as they are.
struct Memo {
    /// An object.
    Value content;
    Stamps stamps;
};

// `kind` is a folder's name, which ends in its format's version. `key` names all that the answer
// depends on beside those files.

fs::path memo_file(std::string_view kind, const std::string& key);
/// Nothing for one that is absent, torn or out of date.
std::optional<Memo> recall_memo(std::string_view kind, const std::string& key,
                                StampChecker& checker);
/// Failing to write is no error.
void remember_memo(std::string_view kind, const std::string& key, Memo memo);

}  // namespace khub
