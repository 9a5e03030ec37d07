#include "pages/build_grid.hpp"

#include <fmt/format.h>

#include <map>
#include <set>
#include <tuple>

#include "select/name_rules.hpp"

namespace khub::registry {
namespace {

struct GridRow {
    Framework framework;
    std::optional<Version> version;

    /// Newest first, and so those without a version last.
    bool operator<(const GridRow& other) const {
        return std::tie(framework, other.version) < std::tie(other.framework, version);
    }

    [[nodiscard]] std::string title() const {
        const auto name = framework_title(framework);
        if (!version) {
            return framework == Framework::sdk ? std::string(name) : fmt::format("Any {}", name);
        }
        return fmt::format("{} {}{}", name, version->to_string(),
                           framework == Framework::torch_stable_abi ? " and later" : "");
    }
};

using GridColumn = std::pair<std::string, std::optional<Version>>;

std::string platform_of(const VariantName& name) {
    if (!name.is_compiled()) {
        return "any CPU";
    }
    return name.machine + (name.os == "linux" ? "" : ' ' + name.os) +
           (name.cxx11_abi == false ? " cxx98" : "");
}

}  // namespace

Value build_grid(const std::vector<BuildView>& builds) {
    std::map<GridRow, std::map<GridColumn, std::vector<Value>>> grid;
    std::set<GridColumn> columns;
    for (const auto& view : builds) {
        if (const auto name = VariantName::parse(view.build.variant)) {
            const GridColumn column{name->backend.empty() ? "any" : name->backend, name->toolkit};
            columns.insert(column);
            grid[{name->framework, name->framework_version}][column].push_back(
                Value::object({{"platform", platform_of(*name)},
                               {"variant", view.build.variant},
                               {"yanked", view.yank.has_value()}}));
        }
    }
    Strings headings;
    for (const auto& [backend, toolkit] : columns) {
        headings.push_back(backend + (toolkit ? ' ' + toolkit->to_string() : ""));
    }
    Value rows = Value::array();
    for (auto& [row, built] : grid) {
        Value cells = Value::array();
        for (const auto& column : columns) {
            cells.push_back(Value::object({{"built", Value::array(built[column])}}));
        }
        rows.push_back(Value::object({{"framework", row.title()}, {"cells", cells}}));
    }
    return grid.empty() ? Value() : Value::object({{"columns", headings}, {"rows", rows}});
}

}  // namespace khub::registry
