#include "wheel/wheel_name.hpp"

#include <algorithm>
#include <cctype>

#include "environment/import_path.hpp"

namespace khub {

std::optional<WheelName> WheelName::try_parse(std::string_view file) {
    constexpr std::string_view ending = ".whl";
    constexpr std::size_t plain_parts = 5;
    const bool is_plain = std::ranges::all_of(file, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || contains("-_.+!", std::string(1, letter));
    });
    const auto tags =
        is_plain && file.ends_with(ending) ? CompatibilityTags::of_file(file) : std::nullopt;
    if (!tags || std::isalnum(static_cast<unsigned char>(file.front())) == 0) {
        return std::nullopt;
    }
    const Strings parts = split(file.substr(0, file.size() - ending.size()), '-');
    const auto version = PackageVersion::try_parse(parts[1]);
    if (!version || parts.size() > plain_parts + 1 || contains(parts[0], "__") ||
        join(tags->platforms, ".") != to_lower(parts.back())) {
        return std::nullopt;
    }
    WheelName name{.file = std::string(file),
                   .project = normalized_distribution_name(parts[0]),
                   .version = *version,
                   .tags = *tags};
    if (parts.size() > plain_parts) {
        const std::string digits = parts[2].substr(0, parts[2].find_first_not_of("0123456789"));
        const auto number = parse_integer(digits);
        if (!number) {
            return std::nullopt;
        }
        name.build = {*number, parts[2].substr(digits.size())};
    }
    return name;
}

}  // namespace khub
