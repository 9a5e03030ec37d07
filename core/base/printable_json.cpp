#include "base/printable_json.hpp"

#include <fmt/format.h>

#include "base/encoding.hpp"
#include "base/text.hpp"

namespace khub {

std::string printable_json(const std::string& json) {
    std::string result;
    result.reserve(json.size());
    for (std::size_t at = 0; at < json.size();) {
        const auto first = static_cast<unsigned char>(json[at]);
        if (first < 0x7f) {
            result += json[at++];
            continue;
        }
        const auto [point, length] = first_character(std::string_view(json).substr(at)).value();
        const std::string character = json.substr(at, length);
        result += printable(character) == character
                      ? character
                      : fmt::format("\\u{:04x}", static_cast<unsigned>(point));
        at += length;
    }
    return result;
}

}  // namespace khub
