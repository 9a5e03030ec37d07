#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "base/value.hpp"
#include "base/version.hpp"
#include "catalog/pinned_tool.hpp"
#include "catalog/wheel_makers.hpp"
#include "format/schema.hpp"
#include "format/spec.hpp"
#include "target/target_parser.hpp"

namespace khub {

/// The Python distribution that a kernel can take the place of, under `install --alias`.
struct StandIn {
    /// `flash_attn`: one Python identifier.
    std::string import_name;
    /// `flash_attn`, and the version whose interface the kernel has: safe in a `.dist-info` name.
    std::string distribution;
    std::string version;
    /// The distribution's modules that the kernel lacks, by their full names:
    /// `flash_attn.layers`, `flash_attn_2_cuda`.
    Strings missing_modules;
    /// What the distribution brings and its users' imports need, but the kernel does not declare.
    /// These are names as in `python-depends`.
    Strings python_depends;

    friend bool operator==(const StandIn&, const StandIn&) = default;
};

/// A bare name for a kernel.
struct Alias {
    std::string name;
    RepoId repo;
    /// Kernels that do the same job, the nearest first. They are suggested, never substituted.
    std::vector<RepoId> related;
    std::optional<StandIn> stand_in;
    /// One line for those who ask by this name; mostly empty.
    std::string note;

    friend bool operator==(const Alias&, const Alias&) = default;
};

/// What a name in `python-depends` stands for.
struct PythonPackage {
    std::string name;
    /// What pip installs.
    std::string distribution;
    /// Absent for a package with nothing to import.
    std::optional<std::string> import_name;
    /// Empty for any.
    std::string backend;

    friend bool operator==(const PythonPackage&, const PythonPackage&) = default;
};

/// How one project on PyPI loads its libraries, where `khub scan` cannot tell from its files.
/// Paths are relative to the site folder, and `*` stands for any text.
struct DistributionHabits {
    /// Its import loads these, and fails with them.
    Strings loads;
    /// It loads these when some feature is first used.
    Strings on_use;
    /// It works without these.
    Strings optional;
    /// A path with `{backend}` and `{toolkit}`, as in `cuda` and `128`. Of all such libraries it
    /// loads the one for Torch's toolkit.
    std::string by_toolkit;
    /// The variable that replaces Torch's toolkit in that path.
    std::string toolkit_variable;
    /// From this release on, it takes the nearest one of the same major if it lacks that one.
    std::optional<Version> nearest_toolkit_since;
    /// It refuses a Torch for another major of the toolkit.
    bool same_toolkit = false;
    /// Most of its device code is kept as data, or compiled when it runs.
    bool hidden_device_code = false;

    friend bool operator==(const DistributionHabits&, const DistributionHabits&) = default;
};

/// One way to call an operation: exactly one of the two is set.
struct OperationForm {
    /// The name of a stock signature.
    std::string shape;
    /// A Torch schema.
    std::string format;

    friend bool operator==(const OperationForm&, const OperationForm&) = default;
};

struct Operation {
    enum class Category { builtin, shape, format, alternatives };

    std::string name;
    Category category = Category::builtin;
    /// In the order in which they are tried. A builtin has the one form of its reference.
    std::vector<OperationForm> forms;

    friend bool operator==(const Operation&, const Operation&) = default;
};

/// A name from one of the catalog's two closed sets.
struct StockEntry {
    std::string_view name;
    std::string_view meaning;
};

/// What `operation_shapes` may name. Each means a Torch schema without the operation's name.
std::span<const StockEntry> stock_shapes();
/// What `builtins` may name. Each means one of the shapes.
std::span<const StockEntry> builtin_operations();

/// The signatures of an operation's forms, in their order.
std::vector<Schema> signatures_of(const Operation& operation);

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
    enum class Section {
        targets,
        aliases,
        python_packages,
        operations,
        distributions,
        toolchains,
        wheels
    };

    /// The preset `default` and these files. Throws `Errc::invalid_input`.
    static Catalog load(const std::vector<fs::path>& files = {});
    /// These documents and the presets that they name, and nothing else.
    static Catalog merge(const std::vector<CatalogDocument>& documents,
                         const PresetTable& presets = compiled_presets());

    [[nodiscard]] const TagTable& tags() const { return tags_; }
    [[nodiscard]] const ByName<Alias>& aliases() const { return aliases_; }
    [[nodiscard]] const ByName<PythonPackage>& python_packages() const { return python_packages_; }
    [[nodiscard]] const ByName<Operation>& operations() const { return operations_; }
    [[nodiscard]] const ByName<DistributionHabits>& distributions() const { return distributions_; }
    [[nodiscard]] const ByName<PinnedTool>& toolchains() const { return toolchains_; }

    /// Letter case does not count. nullptr when unknown.
    [[nodiscard]] const Alias* find_alias(std::string_view name) const;
    [[nodiscard]] const PythonPackage* find_python_package(std::string_view name) const;
    [[nodiscard]] const Operation* find_operation(std::string_view name) const;

    /// By a normalised name, which an entry's name may match with `*`. Empty for most projects.
    [[nodiscard]] DistributionHabits habits_of(std::string_view distribution) const;

    [[nodiscard]] const ByName<WheelMakers>& wheels() const { return wheels_; }
    /// All that the entries which match a normalised name say about its wheels.
    [[nodiscard]] WheelMakers makers_of(std::string_view distribution) const;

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
    ByName<DistributionHabits> distributions_;
    ByName<PinnedTool> toolchains_;
    ByName<WheelMakers> wheels_;
    ByName<std::vector<RepoId>> offers_;
    std::map<std::pair<Section, std::string>, std::string> sources_;
};

}  // namespace khub
