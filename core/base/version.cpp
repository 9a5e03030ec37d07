#include "base/version.hpp"

#include <algorithm>

namespace khub {

Version Version::parse(std::string_view text) {
    if (auto version = try_parse(text)) {
        return *version;
    }
    throw Error(
        Errc::invalid_input,
        fmt::format("`{}` is not a version: expected numbers and dots, as in `12.8`", text));
}

std::optional<Version> Version::try_parse(std::string_view text) {
    constexpr std::size_t longest = 64;
    constexpr std::size_t most_digits = 9;
    if (text.size() > longest || text.find_first_not_of("0123456789.") != std::string_view::npos) {
        return std::nullopt;
    }
    Version version;
    for (const std::string& part : split(text, '.')) {
        const auto number = parse_integer(part);
        if (!number || part.size() > most_digits) {
            return std::nullopt;
        }
        version.parts_.push_back(static_cast<int>(*number));
    }
    return version;
}

std::optional<Version> Version::parse_prefix(std::string_view text) {
    text = text.substr(0, text.find_first_not_of("0123456789."));
    return try_parse(text.substr(0, text.find_last_not_of('.') + 1));
}

int Version::part(std::size_t index) const {
    return index < parts_.size() ? parts_[index] : 0;
}

std::string Version::to_string() const {
    return fmt::to_string(fmt::join(parts_, "."));
}

std::strong_ordering Version::operator<=>(const Version& other) const {
    for (std::size_t index = 0; index < std::max(parts_.size(), other.parts_.size()); ++index) {
        if (part(index) != other.part(index)) {
            return part(index) <=> other.part(index);
        }
    }
    return std::strong_ordering::equal;
}

void raise_floor(Floors& floors, const std::string& name, const Version& version) {
    Version& floor = floors.try_emplace(name, version).first->second;
    floor = std::max(floor, version);
}

void raise_floors(Floors& floors, const Floors& others) {
    for (const auto& [name, version] : others) {
        raise_floor(floors, name, version);
    }
}

Floors floors_in(const Value& table) {
    Floors floors;
    for (const Value& floor : table.members_or_empty("floors")) {
        floors.emplace(floor.key(), parse_at(floor, Version::parse));
    }
    return floors;
}

Value write_floors(const Floors& floors) {
    Value table = Value::object();
    for (const auto& [name, version] : floors) {
        table.append(name, version.to_string());
    }
    return table;
}

std::string_view khub_version() {
    return KHUB_VERSION;
}

}  // namespace khub
