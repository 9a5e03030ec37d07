#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <string_view>

#include "base/value.hpp"

namespace khub {

/// Refuses a `table` in which one of `keys` is a list or a table of more than `limit` entries.
/// Code that compares each entry with every other relies on it.
inline void require_at_most(std::size_t limit, const Value& table,
                            std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) {
        const Value* list = table.find(key);
        if (list != nullptr && ((list->is_array() && list->items().size() > limit) ||
                                (list->is_object() && list->members().size() > limit))) {
            throw list->key_error(fmt::format("`{}` has more than {} entries", key, limit));
        }
    }
}

}  // namespace khub
