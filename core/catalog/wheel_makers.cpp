#include "catalog/wheel_makers.hpp"

#include <algorithm>

#include "catalog/catalog_file.hpp"
#include "format/spec.hpp"

namespace khub {
namespace {

constexpr std::size_t max_spelling_bytes = 128;

template <typename Item>
void join_sorted(std::vector<Item>& items, const std::vector<Item>& more) {
    items.insert(items.end(), more.begin(), more.end());
    std::ranges::sort(items);
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

/// Returns the string, and throws if it has a `{placeholder}` that is not in `known`.
std::string with_placeholders(const Value& text, const Strings& known) {
    std::string rest = text.as_string();
    for (const std::string& placeholder : known) {
        rest = replace_all(rest, placeholder, "-");
    }
    if (rest.find_first_of("{}") != std::string::npos) {
        throw text.error(fmt::format("`{}` has an unknown placeholder", text.as_string()))
            .with_note(fmt::format("it may have {}", join(known, ", ")));
    }
    return text.as_string();
}

WheelPlace read_wheel_place(const Value& entry) {
    entry.refuse_unknown_keys({"index", "find_links", "backend", "any_minor"});
    const Value* index = entry.find("index");
    if ((index == nullptr) == (entry.find("find_links") == nullptr)) {
        throw entry.error("a source of wheels must have either an `index` or `find_links`");
    }
    const Value& url = index != nullptr ? *index : entry.at("find_links");
    const Strings parts = split(url.as_string(), '/');
    if (parts.size() < 3 || !contains(Strings{"https:", "http:", "file:"}, parts[0]) ||
        !parts[1].empty() || contains(parts[2], "@")) {
        throw url.error(
            "a source of wheels must be an http, https or file URL without a user name");
    }
    return {index != nullptr ? WheelPlace::Kind::index : WheelPlace::Kind::links,
            with_placeholders(url, {"{torch}", "{major}", "{minor}"}),
            entry.optional_string("backend").value_or(""),
            entry.optional_bool("any_minor").value_or(false)};
}

}  // namespace

WheelMakers WheelMakers::parse(const Value& entry) {
    entry.refuse_unknown_keys({"also", "sources", "spellings", "kernels", "same_version_as"});
    require_at_most(max_catalog_list, entry,
                    {"also", "sources", "spellings", "kernels", "same_version_as"});
    WheelMakers makers{.same_version_as = entry.strings_or_empty("same_version_as")};
    for (const Value& place : entry.items_or_empty("sources")) {
        makers.places.push_back(read_wheel_place(place));
    }
    for (const Value& spelling : entry.items_or_empty("spellings")) {
        if (spelling.as_string().size() > max_spelling_bytes) {
            throw spelling.error(
                fmt::format("a spelling has more than {} bytes", max_spelling_bytes));
        }
        makers.spellings.push_back(with_placeholders(
            spelling, {"{backend}", "{torch}", "{torch_xy}", "{torch_xyz}", "{cxx11_abi}"}));
    }
    for (const Value& kernel : entry.items_or_empty("kernels")) {
        makers.kernels.push_back(parse_at(kernel, RepoId::parse).to_string());
    }
    makers.join({});
    return makers;
}

void WheelMakers::join(const WheelMakers& other) {
    join_sorted(places, other.places);
    join_sorted(spellings, other.spellings);
    join_sorted(kernels, other.kernels);
    join_sorted(same_version_as, other.same_version_as);
}

Value entry_json(const WheelMakers& makers) {
    Value places = Value::array();
    for (const WheelPlace& place : makers.places) {
        Value source = Value::object(
            {{place.kind == WheelPlace::Kind::index ? "index" : "find_links", place.url}});
        if (!place.backend.empty()) {
            source.set("backend", place.backend);
        }
        if (place.any_minor) {
            source.set("any_minor", true);
        }
        places.push_back(std::move(source));
    }
    return Value::object({{"sources", places},
                          {"spellings", makers.spellings},
                          {"kernels", makers.kernels},
                          {"same_version_as", makers.same_version_as}});
}

}  // namespace khub
