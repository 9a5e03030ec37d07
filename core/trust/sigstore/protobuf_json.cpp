#include "trust/sigstore/protobuf_json.hpp"

#include <fmt/format.h>

#include <cctype>
#include <ctime>

#include "base/encoding.hpp"

namespace khub::sigstore {

std::string read_bytes(const Value& value) {
    // Some early clients wrapped their lines.
    auto bytes = from_base64(replace_all(value.as_string(), "\n", ""));
    if (!bytes) {
        throw value.error(fmt::format("`{}` is not base64", value.key()));
    }
    return std::move(*bytes);
}

std::string read_bytes(const Value& object, std::string_view key) {
    const Value* member = object.find(key);
    return member != nullptr ? read_bytes(*member) : std::string();
}

std::uint64_t read_unsigned(const Value& object, std::string_view key) {
    const Value* member = object.find(key);
    if (member == nullptr) {
        return 0;
    }
    if (member->is_integer()) {
        return member->as_size();
    }
    const auto number = parse_integer(member->as_string());
    if (!number || *number < 0) {
        throw member->error(fmt::format("`{}` is not a count", key));
    }
    return static_cast<std::uint64_t>(*number);
}

std::int64_t read_time(const Value& value) {
    std::tm time{};
    const char* rest = strptime(value.as_string().c_str(), "%Y-%m-%dT%H:%M:%S", &time);
    std::int64_t milliseconds = 0;
    if (rest != nullptr && *rest == '.') {
        std::int64_t scale = 100;
        for (++rest; std::isdigit(static_cast<unsigned char>(*rest)) != 0; ++rest, scale /= 10) {
            milliseconds += (*rest - '0') * scale;
        }
    }
    std::tm zone{};
    rest = rest != nullptr ? strptime(rest, "%z", &zone) : nullptr;
    if (rest == nullptr || *rest != '\0') {
        throw value.error(fmt::format("`{}` is not an RFC 3339 time", value.as_string()));
    }
    return (timegm(&time) - zone.tm_gmtoff) * 1000 + milliseconds;
}

}  // namespace khub::sigstore
