#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/value.hpp"
#include "environment/stamps.hpp"

namespace khub {

/// A result that is kept in the user's cache, and is valid while its stamped files are unchanged.
struct Memo {
    /// An object.
    Value content;
    Stamps stamps;
};

// `kind` is a folder's name, which ends in the version of the memo's format. `key` must cover
// everything that the result depends on besides the stamped files.

fs::path memo_file(std::string_view kind, const std::string& key);
/// Returns nothing if the memo is absent, partly written or out of date.
std::optional<Memo> recall_memo(std::string_view kind, const std::string& key,
                                StampChecker& checker);
/// Failing to write is no error.
void remember_memo(std::string_view kind, const std::string& key, Memo memo);

}  // namespace khub
