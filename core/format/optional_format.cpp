#include "format/optional_format.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace khub {

void require_first_format(const Value& table, std::string_view what) {
    if (const auto format = table.optional_integer("format").value_or(1); format > 1) {
        throw table.at("format")
            .error(fmt::format("{} is for a newer khub", what))
            .with_note(fmt::format("its format is {}, and this khub reads 1", format))
            .with_hint("upgrade khub");
    }
}

}  // namespace khub
