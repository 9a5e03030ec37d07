#include "format/manifest_fields.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.hpp"

namespace khub::manifest_fields {

const std::string& one_of(const Value& value, std::string_view noun, const Strings& allowed) {
    const std::string& word = value.as_string();
    if (!contains(allowed, word)) {
        throw value.error(fmt::format("unknown {} `{}`", noun, word))
            .with_note("expected one of " + join(allowed, ", "))
            .with_hint(did_you_mean(word, allowed));
    }
    return word;
}

std::optional<Version> optional_version(const Value& table, std::string_view key) {
    const Value* value = table.find(key);
    if (value == nullptr) {
        return std::nullopt;
    }
    const auto version = value->is_string() ? Version::try_parse(value->as_string()) : std::nullopt;
    if (!version) {
        throw value->error(fmt::format("`{}` must be a version in quotes, such as \"12.8\"", key));
    }
    return version;
}

std::optional<Strings> optional_strings(const Value& table, std::string_view key) {
    const Value* value = table.find(key);
    return value == nullptr ? std::nullopt : std::optional(value->as_strings());
}

const std::string& read_path(const Value& value) {
    const std::string& path = value.as_string();
    const auto is_allowed = [](const std::string& part) {
        return part.empty() || part == "." || is_safe_relative_path(part);
    };
    if (path.empty() || path.front() == '/' || !std::ranges::all_of(split(path, '/'), is_allowed)) {
        throw value.error(fmt::format("`{}` is not a path inside the kernel's folder", path))
            .with_note("paths are relative, use `/`, and have no `..`");
    }
    return path;
}

Strings read_paths(const std::vector<Value>& items) {
    Strings paths;
    for (const Value& item : items) {
        paths.push_back(read_path(item));
    }
    return paths;
}

}  // namespace khub::manifest_fields
