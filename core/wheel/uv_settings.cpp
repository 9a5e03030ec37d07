#include "wheel/uv_settings.hpp"

#include <algorithm>
#include <cctype>

#include "base/process.hpp"
#include "base/toml.hpp"
#include "environment/import_path.hpp"

namespace khub {
namespace {

/// uv's settings from a `uv.toml`, a `[tool.uv]`, the `[pip]` table of either, or its variables.
struct UvTable {
    Value values;
    /// The folder that relative paths in the table start from.
    fs::path folder;
};

struct UvIndex {
    std::string name;
    std::string url;
    fs::path folder;
    bool is_default = false;
    bool is_explicit = false;
    bool is_flat = false;
};

std::optional<UvTable> read_uv_file(const fs::path& file) {
    if (!is_file(file)) {
        return std::nullopt;
    }
    const Value document = parse_toml(read_file(file), file.native());
    const Value* table = &document;
    if (file.filename() == "pyproject.toml") {
        table = table->find("tool");
        table = table != nullptr ? table->find("uv") : nullptr;
    }
    return table != nullptr ? std::optional(UvTable{*table, file.parent_path()}) : std::nullopt;
}

UvTable read_uv_variables(const fs::path& folder) {
    const auto words = [](const char* name, char separator) {
        Strings parts = split(get_variable(name).value_or(""), separator);
        std::erase(parts, "");
        return parts;
    };
    Value indexes = Value::array();
    for (const std::string variable : {"UV_INDEX", "UV_DEFAULT_INDEX"}) {
        for (const std::string& word : words(variable.c_str(), ' ')) {
            const std::size_t sign = word.find_first_of("=:/");
            const bool is_named = sign != std::string::npos && word[sign] == '=';
            indexes.push_back(Value::object({{"name", is_named ? word.substr(0, sign) : ""},
                                             {"url", word.substr(is_named ? sign + 1 : 0)},
                                             {"default", variable != "UV_INDEX"}}));
        }
    }
    return {Value::object({{"index", indexes},
                           {"index-url", get_nonempty_variable("UV_INDEX_URL")},
                           {"extra-index-url", words("UV_EXTRA_INDEX_URL", ' ')},
                           {"find-links", words("UV_FIND_LINKS", ',')},
                           {"index-strategy", get_nonempty_variable("UV_INDEX_STRATEGY")}}),
            folder};
}

/// Reads the settings of the nearest project, the user and the system, in that order.
std::vector<UvTable> read_uv_files(const fs::path& start) {
    std::vector<UvTable> tables;
    const auto add = [&tables](const fs::path& file) {
        auto table = read_uv_file(file);
        if (table) {
            tables.push_back(std::move(*table));
        }
        return table.has_value();
    };
    if (const auto file = get_nonempty_variable("UV_CONFIG_FILE")) {
        add(start / *file);
        return tables;
    }
    if (is_true_word(get_variable("UV_NO_CONFIG").value_or(""))) {
        return tables;
    }
    const auto project = UvProject::find(start);
    fs::path folder = project ? project->root : start;
    while (!add(folder / "uv.toml") && !add(folder / "pyproject.toml") &&
           folder.has_relative_path()) {
        folder = folder.parent_path();
    }
    add(fs::path(get_nonempty_variable("XDG_CONFIG_HOME").value_or(home_folder() / ".config")) /
        "uv/uv.toml");
    for (const std::string& system :
         split(get_nonempty_variable("XDG_CONFIG_DIRS").value_or("/etc/xdg") + ":/etc", ':')) {
        if (add(fs::path(system) / "uv/uv.toml")) {
            break;
        }
    }
    return tables;
}

void add_uv_indexes(const UvTable& table, std::vector<UvIndex>& indexes) {
    for (const Value& index : table.values.items_or_empty("index")) {
        const std::string name = index.optional_string("name").value_or("");
        if (name.empty() || std::ranges::count(indexes, name, &UvIndex::name) == 0) {
            indexes.push_back({name, index.at("url").as_string(), table.folder,
                               index.optional_bool("default").value_or(false),
                               index.optional_bool("explicit").value_or(false),
                               index.optional_string("format") == "flat"});
        }
    }
    for (const std::string& url : table.values.strings_or_empty("extra-index-url")) {
        indexes.push_back({"", url, table.folder});
    }
    if (const auto url = table.values.optional_string("index-url")) {
        indexes.push_back({"", *url, table.folder, true});
    }
}

/// The indexes to which `[tool.uv.sources]` ties a project. Markers may choose among several.
Strings pinned_index_names(const UvTable& table, const std::string& project) {
    Strings names;
    for (const Value& entry : table.values.members_or_empty("sources")) {
        for (const Value& source : entry.is_array() ? entry.items() : std::vector{entry}) {
            const auto name = source.optional_string("index");
            if (name && normalized_distribution_name(entry.key()) == project) {
                names.push_back(*name);
            }
        }
    }
    return names;
}

WheelSource source_of_uv_index(const UvIndex& index) {
    WheelSource source =
        WheelSource::parse(index.is_flat ? WheelSource::Kind::links : WheelSource::Kind::index,
                           WheelSource::Role::installer, index.url, index.folder);
    std::string stem = "UV_INDEX_";
    for (const unsigned char letter : index.name) {
        stem += std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
    }
    const auto user = get_nonempty_variable((stem + "_USERNAME").c_str());
    const auto password = get_nonempty_variable((stem + "_PASSWORD").c_str());
    if (user || password) {
        source.login = {user.value_or(source.login ? source.login->user : ""),
                        password.value_or("")};
    }
    return source;
}

}  // namespace

bool is_true_word(std::string_view word) {
    return contains(Strings{"1", "on", "t", "true", "y", "yes"}, to_lower(word));
}

InstallerSources read_uv_sources(const fs::path& folder, const std::string& project,
                                 bool is_uv_add) {
    std::vector<UvTable> tables{read_uv_variables(folder)};
    for (UvTable& table : read_uv_files(folder)) {
        if (const Value* pip = table.values.find("pip"); pip != nullptr && !is_uv_add) {
            tables.push_back({*pip, table.folder});
        }
        tables.push_back(std::move(table));
    }
    std::vector<UvIndex> indexes;
    std::optional<std::string> strategy;
    std::optional<bool> no_index;
    InstallerSources found;
    for (const UvTable& table : tables) {
        add_uv_indexes(table, indexes);
        strategy = strategy ? strategy : table.values.optional_string("index-strategy");
        no_index = no_index ? no_index : table.values.optional_bool("no-index");
        for (const std::string& links : table.values.strings_or_empty("find-links")) {
            found.sources.push_back(WheelSource::parse(
                WheelSource::Kind::links, WheelSource::Role::installer, links, table.folder));
        }
    }
    Strings pinned;
    const auto around = is_uv_add ? UvProject::find(folder) : std::nullopt;
    for (const fs::path& place :
         around ? std::vector{around->folder, around->root} : std::vector<fs::path>()) {
        if (const auto table = read_uv_file(place / "pyproject.toml"); table && pinned.empty()) {
            pinned = pinned_index_names(*table, project);
            if (!pinned.empty()) {
                add_uv_indexes(*table, indexes);
            }
        }
    }

    found.has_no_index = no_index.value_or(false);
    found.replaces_default = found.has_no_index || !pinned.empty();
    std::ranges::stable_sort(indexes, {}, &UvIndex::is_default);
    for (const UvIndex& index : found.has_no_index ? std::vector<UvIndex>() : indexes) {
        // Only the first default index is used.
        const bool is_used = pinned.empty() ? !index.is_explicit && !found.replaces_default
                                            : contains(pinned, index.name);
        found.replaces_default |= index.is_default;
        if (is_used) {
            found.sources.push_back(source_of_uv_index(index));
            found.sources.back().yields_to_earlier =
                pinned.empty() && strategy.value_or("first-index") == "first-index";
        }
    }
    return found;
}

}  // namespace khub
