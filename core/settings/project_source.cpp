#include "settings/project_source.hpp"

#include "base/toml.hpp"
#include "format/fields.hpp"

namespace khub {
namespace {

Value table_at(const Value& document, const Strings& keys) {
    const Value* table = &document;
    for (const std::string& key : keys) {
        table = table->find(key);
        if (table == nullptr) {
            return {};
        }
    }
    static_cast<void>(table->members());
    return *table;
}

}  // namespace

std::optional<ProjectSource> ProjectSource::open(const fs::path& folder) {
    ProjectSource source{.folder = folder, .file = folder / "pyproject.toml"};
    // Another tool's file, which need not be valid TOML for khub to work below it.
    if (const auto text = read_file_if_exists(source.file);
        text && (contains(*text, "khub") || contains(*text, "kernels") ||
                 contains(*text, std::string(1, '\0')))) {
        const Value document = parse_toml(*text, source.file.native());
        source.tables = table_at(document, {"tool", "khub"});
        source.kernels_table = table_at(document, {"tool", "kernels", "dependencies"});
    }
    if (const auto text = read_file_if_exists(folder / "khub.toml")) {
        if (!source.tables.is_null()) {
            throw source.tables.error("`[tool.khub]` and `khub.toml` both describe this project")
                .with_hint("keep one of the two");
        }
        source.file = folder / "khub.toml";
        source.tables = parse_toml(*text, source.file.native());
    }
    if (!source.tables.is_null()) {
        require_first_format(source.tables, "this project file");
    }
    if (source.tables.is_null() && source.kernels_table.is_null()) {
        return std::nullopt;
    }
    return source;
}

std::optional<ProjectSource> ProjectSource::find(const fs::path& folder) {
    for (fs::path place = folder;; place = place.parent_path()) {
        auto source = open(place);
        if (source || place == place.parent_path()) {
            return source;
        }
    }
}

}  // namespace khub
