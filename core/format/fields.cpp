#include "format/fields.hpp"

#include <fmt/format.h>

#include <limits>

#include "base/encoding.hpp"
#include "base/error.hpp"
#include "format/spec.hpp"

namespace khub {

const std::string& read_hex(const Value& value, std::size_t digits, std::string_view prefix) {
    const std::string& text = value.as_string();
    if (!text.starts_with(prefix) || !is_hex(text.substr(prefix.size()), digits)) {
        throw value.error(
            fmt::format("`{}` must be {}{} lower-case hex digits, not `{:.80}`", value.key(),
                        prefix.empty() ? "" : fmt::format("`{}` and ", prefix), digits, text));
    }
    return text;
}

const std::string& read_commit(const Value& value) {
    if (!is_commit_id(value.as_string())) {
        throw value.error(
            fmt::format("`{:.80}` is not a commit id of 40 hex digits", value.as_string()));
    }
    return value.as_string();
}

const std::string& read_files_hash(const Value& value) {
    return read_hex(value, 64, "sha256-");
}

int read_major(const Value& value) {
    if (value.as_size() > std::numeric_limits<int>::max()) {
        throw value.error(fmt::format("version {} is too large", value.as_size()));
    }
    return static_cast<int>(value.as_size());
}

Error newer_format_error(Errc code, std::string_view origin, std::int64_t found, int known) {
    return Error(code, fmt::format("`{}` was written by a newer khub", origin))
        .with_note(fmt::format("its format is {}, and this khub reads up to {}", found, known))
        .with_hint("upgrade khub");
}

void require_first_format(const Value& table, std::string_view what) {
    if (const auto format = table.optional_integer("format").value_or(1); format > 1) {
        throw table.at("format")
            .error(fmt::format("{} is for a newer khub", what))
            .with_note(fmt::format("its format is {}, and this khub reads 1", format))
            .with_hint("upgrade khub");
    }
}

}  // namespace khub
