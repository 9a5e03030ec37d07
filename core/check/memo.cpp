#include "check/memo.hpp"

#include <algorithm>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "settings/settings.hpp"

// A memo's file has a line of JSON, then the stamps.

namespace khub {

fs::path memo_file(std::string_view kind, const std::string& key) {
    // The file holds the whole key, so this hash need not be a strong one.
    return Settings::memo_folder() / kind / quick_hash_hex(key);
}

std::optional<Memo> recall_memo(std::string_view kind, const std::string& key,
                                StampChecker& checker) {
    const fs::path file = memo_file(kind, key);
    if (!is_file(file)) {
        return std::nullopt;
    }
    try {
        const std::string text = read_file(file);
        const std::string_view head = std::string_view(text).substr(0, text.find('\n'));
        Memo memo{parse_json(head, file.native())};
        if (memo.content.at("key").as_string() != percent_encode(key)) {
            return std::nullopt;
        }
        memo.stamps = {text.substr(std::min(head.size() + 1, text.size())),
                       memo.content.at("stamps").as_string(), file};
        return checker.are_current(memo.stamps) ? std::optional(std::move(memo)) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void remember_memo(std::string_view kind, const std::string& key, Memo memo) {
    memo.content.set("key", percent_encode(key)).set("stamps", memo.stamps.checksum());
    try {
        // An atomic write is not needed: a partly written memo is ignored, and the result is
        // computed again.
        write_file(memo_file(kind, key), to_json(memo.content) + "\n" + memo.stamps.text());
    } catch (const Error&) {
        return;
    }
}

}  // namespace khub
