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
    /// The distribution's name, and the version whose interface the kernel has. Both are safe to
    /// use in a `.dist-info` folder name.
    std::string distribution;
    std::string version;
    /// The distribution's modules that the kernel lacks, by their full names:
    /// `flash_attn.layers`, `flash_attn_2_cuda`.
    Strings missing_modules;
    /// Packages that the distribution would install and that its users' imports need, but that the
    /// kernel does not declare. They are named as in `python-depends`.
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
    /// A line shown to users who ask for the kernel by this name. Usually empty.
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
    /// Empty if the package suits every backend.
    std::string backend;

    friend bool operator==(const PythonPackage&, const PythonPackage&) = default;
};

/// How one project on PyPI loads its libraries, where `khub scan` cannot tell from its files.
/// Paths are relative to the site folder, and `*` stands for any text.
struct DistributionHabits {
    /// Libraries that importing the project loads. The import fails if they cannot be loaded.
    Strings loads;
    /// Libraries that the project loads when some feature is first used.
    Strings on_use;
    /// Libraries that the project works without.
    Strings optional;
    /// A path pattern with `{backend}` and `{toolkit}`, which stand for `cuda` and `128`, say. Of
    /// the matching libraries, the project loads the one for Torch's toolkit.
    std::string by_toolkit;
    /// The environment variable that overrides Torch's toolkit in `by_toolkit`.
    std::string toolkit_variable;
    /// From this release on, if the project has no library for that toolkit, it takes the nearest
    /// with the same major version.
    std::optional<Version> nearest_toolkit_since;
    /// Whether the project refuses a Torch built for another major version of the toolkit.
    bool same_toolkit = false;
    /// Whether most of the project's device code is stored as data or compiled at run time.
    bool hidden_device_code = false;

    friend bool operator==(const DistributionHabits&, const DistributionHabits&) = default;
};

/// One way to call an operation. Exactly one of `shape` and `format` is set.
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
    /// In the order in which they are tried. A builtin has one form, that of its reference
    /// implementation.
    std::vector<OperationForm> forms;

    friend bool operator==(const Operation&, const Operation&) = default;
};

/// An entry of `stock_shapes` or `builtin_operations`.
struct StockEntry {
    std::string_view name;
    std::string_view meaning;
};

/// The shapes that `operation_shapes` may name. `meaning` is a Torch schema without a name.
std::span<const StockEntry> stock_shapes();
/// The operations that `builtins` may name. `meaning` is the name of a stock shape.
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

/// Data that changes more often than khub's code: tags, aliases, Python packages and operations. No
/// source overrides another: equal entries are merged, and differing entries are an error that
/// names both sources.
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
    /// Merges only these documents and the presets that they name, without the preset `default`.
    static Catalog merge(const std::vector<CatalogDocument>& documents,
                         const PresetTable& presets = compiled_presets());

    [[nodiscard]] const TagTable& tags() const { return tags_; }
    [[nodiscard]] const ByName<Alias>& aliases() const { return aliases_; }
    [[nodiscard]] const ByName<PythonPackage>& python_packages() const { return python_packages_; }
    [[nodiscard]] const ByName<Operation>& operations() const { return operations_; }
    [[nodiscard]] const ByName<DistributionHabits>& distributions() const { return distributions_; }
    [[nodiscard]] const ByName<PinnedTool>& toolchains() const { return toolchains_; }

    /// Ignores letter case. Returns nullptr for an unknown name.
    [[nodiscard]] const Alias* find_alias(std::string_view name) const;
    [[nodiscard]] const PythonPackage* find_python_package(std::string_view name) const;
    [[nodiscard]] const Operation* find_operation(std::string_view name) const;

    /// Looks up a normalised distribution name, which entries may match with `*`. The result is
    /// empty for most projects.
    [[nodiscard]] DistributionHabits habits_of(std::string_view distribution) const;

    [[nodiscard]] const ByName<WheelMakers>& wheels() const { return wheels_; }
    /// Combines every `wheels` entry that matches a normalised distribution name.
    [[nodiscard]] WheelMakers makers_of(std::string_view distribution) const;

    /// The kernels that are known to offer an operation, sorted.
    [[nodiscard]] const ByName<std::vector<RepoId>>& offers() const { return offers_; }

    /// The repository that a spec's name means: `owner/name` itself, else an alias's repository,
    /// else that name under `default_owner`.
    [[nodiscard]] RepoId resolve_name(std::string_view name) const;
    /// The kernels that the aliases of `repo` list as related, then those whose aliases list
    /// `repo`.
    [[nodiscard]] std::vector<RepoId> related_to(const RepoId& repo) const;
    /// The stand-in of an alias of `repo`, or nullptr if there is none.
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
