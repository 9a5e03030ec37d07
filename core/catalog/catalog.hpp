#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/value.hpp"
#include "catalog/entries.hpp"
#include "target/target_parser.hpp"

namespace khub {

inline constexpr int catalog_format_version = 1;
inline constexpr std::size_t max_catalog_bytes = std::size_t{4} << 20;

template <typename Entry>
using ByName = std::map<std::string, Entry, std::less<>>;

/// From a preset's name to its JSON text.
using PresetTable = ByName<std::string_view>;

/// The presets that are compiled in.
const PresetTable& compiled_presets();

/// A catalog file's JSON, and its name for messages.
struct CatalogDocument {
    std::string origin;
    Value content;
};

/// Knowledge that changes: tags, aliases, Python packages and operations. Nothing overrides
/// anything: equal entries are kept once, and differing ones are an error that names both sources.
class Catalog {
public:
    enum class Section { targets, aliases, python_packages, operations };

    /// The preset `default` and these files. Throws `Errc::invalid_input`.
    static Catalog load(const std::vector<fs::path>& files = {});
    /// These documents and the presets that they name, and nothing else.
    static Catalog merge(const std::vector<CatalogDocument>& documents,
                         const PresetTable& presets = compiled_presets());

    [[nodiscard]] const TagTable& tags() const { return tags_; }
    [[nodiscard]] const ByName<Alias>& aliases() const { return aliases_; }
    [[nodiscard]] const ByName<PythonPackage>& python_packages() const { return python_packages_; }
    [[nodiscard]] const ByName<Operation>& operations() const { return operations_; }

    /// Letter case does not count. nullptr when unknown.
    [[nodiscard]] const Alias* find_alias(std::string_view name) const;
    [[nodiscard]] const PythonPackage* find_python_package(std::string_view name) const;
    [[nodiscard]] const Operation* find_operation(std::string_view name) const;

    /// The kernels that are known to offer an operation, sorted.
    [[nodiscard]] const ByName<std::vector<RepoId>>& offers() const { return offers_; }

    /// The repository of a spec's name: `owner/name`, else an alias, else the default owner's.
    [[nodiscard]] RepoId resolve_name(std::string_view name) const;
    /// What the aliases of `repo` list as related, then the kernels that list `repo`.
    [[nodiscard]] std::vector<RepoId> related_to(const RepoId& repo) const;
    /// nullptr unless an alias of `repo` has one.
    [[nodiscard]] const StandIn* stand_in_for(const RepoId& repo) const;

    /// The file, or `preset NAME`, that an existing entry came from.
    [[nodiscard]] const std::string& source_of(Section section, const std::string& name) const;

private:
    friend class CatalogMerger;

    TagTable tags_;
    ByName<Alias> aliases_;
    ByName<PythonPackage> python_packages_;
    ByName<Operation> operations_;
    ByName<std::vector<RepoId>> offers_;
    std::map<std::pair<Section, std::string>, std::string> sources_;
};

}  // namespace khub
