#include "catalog_view.hpp"

#include "base/json.hpp"
#include "catalog/catalog_file.hpp"

namespace khub {
namespace {

std::string summary_of(const Value& tag) {
    if (tag.is_string()) {
        return tag.as_string();
    }
    const Value* arch = tag.find("arch");
    const std::string base = (tag.find("kind") ? tag.at("kind") : tag.at("tag")).as_string();
    return arch != nullptr && arch->is_string() ? base + ",arch=" + arch->as_string() : base;
}

std::string summary_of(const Alias& alias) {
    return alias.repo.to_string();
}

std::string summary_of(const PythonPackage& package) {
    return package.distribution;
}

std::string summary_of(const Operation& operation) {
    Strings forms;
    for (const OperationForm& form : operation.forms) {
        forms.push_back(form.shape + form.format);
    }
    return join(forms, " | ");
}

}  // namespace

Value CatalogItem::to_json() const {
    return Value::object(
        {{"section", section}, {"name", name}, {"source", source}, {"entry", entry}});
}

Strings catalog_sections() {
    return {"targets", "aliases", "python_packages", "operations", "presets"};
}

std::vector<CatalogItem> catalog_items(const Catalog& catalog) {
    const Strings sections = catalog_sections();
    std::vector<CatalogItem> items;
    const auto add = [&](Catalog::Section section, const auto& entries) {
        for (const auto& [name, entry] : entries) {
            items.push_back({sections.at(static_cast<std::size_t>(section)), name,
                             catalog.source_of(section, name), entry_json(entry),
                             summary_of(entry)});
        }
    };
    add(Catalog::Section::targets, catalog.tags());
    add(Catalog::Section::aliases, catalog.aliases());
    add(Catalog::Section::python_packages, catalog.python_packages());
    add(Catalog::Section::operations, catalog.operations());
    for (const auto& [name, text] : compiled_presets()) {
        const Value document = parse_json(text, name);
        Strings parts;
        for (const Value& member : document.members()) {
            if (member.key() != "version") {
                parts.push_back(member.key());
            }
        }
        items.push_back({sections.back(), name, "khub", document, join(parts, ", ")});
    }
    return items;
}

}  // namespace khub
