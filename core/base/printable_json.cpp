#include "base/printable_json.hpp"

#include <fmt/format.h>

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
        const std::size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 1;
        const std::string character = json.substr(at, length);
        unsigned point = length == 1 ? first : first & (0xffU >> (length + 1));
        for (const char byte : character.substr(1)) {
            point = point << 6 | (byte & 0x3f);
        }
        result += printable(character) == character ? character : fmt::format("\\u{:04x}", point);
        at += length;
    }
    return result;
}

}  // namespace khub
