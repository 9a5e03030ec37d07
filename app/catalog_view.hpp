#pragma once

#include <string>
#include <vector>

#include "base/value.hpp"
#include "catalog/catalog.hpp"

namespace khub {

/// An entry of any section, for the `catalog` commands.
struct CatalogItem {
    std::string section;
    std::string name;
    std::string source;
    Value entry;
    /// One line for a table.
    std::string summary;

    [[nodiscard]] Value to_json() const;
};

Strings catalog_sections();
/// By section, then by name. The presets' items hold their whole documents.
std::vector<CatalogItem> catalog_items(const Catalog& catalog);

}  // namespace khub
