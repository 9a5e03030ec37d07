#include "scan/package_metadata.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "environment/import_path.hpp"

namespace khub {
namespace {

bool is_distribution_name(std::string_view name) {
    const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
    return !name.empty() && is_plain(name.front()) && is_plain(name.back()) &&
           std::ranges::all_of(name, [&](char letter) {
               return is_plain(letter) || letter == '-' || letter == '_' || letter == '.';
           });
}

/// The header fields before the description. An indented line continues the previous field.
Strings metadata_fields(std::string_view text) {
    Strings fields;
    for (const std::string& line :
         split_lines(text.substr(0, std::min(text.find("\n\n"), text.find("\n\r\n"))))) {
        if (!fields.empty() && (line.starts_with(' ') || line.starts_with('\t'))) {
            fields.back() += line;
        } else {
            fields.push_back(line);
        }
    }
    return fields;
}

}  // namespace

std::optional<PackageRequirement> PackageRequirement::try_parse(std::string_view text) {
    text = trim(text);
    const std::string_view name = text.substr(0, text.find_first_of(" \t[(<>=!~@;"));
    if (!is_distribution_name(name)) {
        return std::nullopt;
    }
    PackageRequirement requirement{normalized_distribution_name(name)};
    text = trim(text.substr(name.size()));
    if (text.starts_with('[')) {
        const std::size_t end = text.find(']');
        if (end == std::string_view::npos) {
            return std::nullopt;
        }
        const std::string_view extras = trim(text.substr(1, end - 1));
        for (const std::string& extra : extras.empty() ? Strings() : split(extras, ',')) {
            if (!is_distribution_name(trim(extra))) {
                return std::nullopt;
            }
            requirement.extras.push_back(normalized_distribution_name(trim(extra)));
        }
        text = trim(text.substr(end + 1));
    }
    // A URL may hold a `;`, so a space must come before its marker.
    const bool is_url = text.starts_with('@');
    const std::size_t marker = std::min(text.find(is_url ? " ;" : ";"), text.size());
    if (marker < text.size()) {
        requirement.marker = trim(text.substr(marker + (is_url ? 2 : 1)));
    }
    text = trim(text.substr(0, marker));
    if (is_url) {
        requirement.url = trim(text.substr(1));
        const bool has_url = !requirement.url.empty() && !requirement.url.starts_with(';');
        return has_url ? std::optional(requirement) : std::nullopt;
    }
    const bool is_enclosed = text.starts_with('(') && text.ends_with(')');
    requirement.versions = is_enclosed ? trim(text.substr(1, text.size() - 2)) : text;
    return requirement;
}

PackageMetadata PackageMetadata::parse(std::string_view text) {
    PackageMetadata metadata;
    for (const std::string& line : metadata_fields(text)) {
        const std::string field = to_lower(line.substr(0, line.find(':')));
        const std::string_view value =
            trim(std::string_view(line).substr(std::min(field.size() + 1, line.size())));
        if (field == "name") {
            metadata.name = normalized_distribution_name(value);
        } else if (field == "version") {
            metadata.version = value;
        } else if (field == "requires-python") {
            metadata.requires_python = value;
        } else if (field == "requires-dist") {
            if (auto requirement = PackageRequirement::try_parse(value)) {
                metadata.requirements.push_back(std::move(*requirement));
            }
        }
    }
    return metadata;
}

std::string PackageMetadata::to_string() const {
    std::string text =
        fmt::format("Name: {}\nVersion: {}\nRequires-Python: {}\n", name, version, requires_python);
    for (const PackageRequirement& one : requirements) {
        text +=
            fmt::format("Requires-Dist: {}[{}] {} ; {}\n", one.name, join(one.extras, ","),
                        one.url.empty() ? "(" + one.versions + ")" : "@ " + one.url, one.marker);
    }
    return text;
}

}  // namespace khub
