#pragma once

#include <vector>

#include "base/value.hpp"
#include "catalog/catalog.hpp"

namespace khub {

inline constexpr std::size_t max_catalog_entries = 20'000;
inline constexpr std::size_t max_catalog_list = 256;

/// The entries of one file or preset, without those of the presets that it includes.
struct CatalogFile {
    Strings presets;
    TagTable tags;
    ByName<Alias> aliases;
    ByName<PythonPackage> python_packages;
    ByName<Operation> operations;
    ByName<DistributionHabits> distributions;
    ByName<PinnedTool> toolchains;
    ByName<WheelMakers> wheels;
    ByName<std::vector<RepoId>> offers;

    /// Strict: an unknown key or a repeated name is `Errc::invalid_input`.
    static CatalogFile parse(const Value& document);
};

/// Each overload writes an entry in the catalog file's form, without the entry's name.
Value entry_json(const Value& tag);
Value entry_json(const Alias& alias);
Value entry_json(const PythonPackage& package);
Value entry_json(const Operation& operation);
Value entry_json(const DistributionHabits& habits);
Value entry_json(const PinnedTool& tool);

PinnedTool read_pinned_tool(const Value& entry);

/// Returns `name` if it has only letters, digits and `punctuation`, and throws otherwise. Catalog
/// names end up in commands, paths and generated Python, so the alphabet must be narrow.
std::string checked_name(const std::string& name, std::string_view punctuation,
                         std::string_view what, const Value& place);

}  // namespace khub
