#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/value.hpp"
#include "base/verdict.hpp"
#include "target/predicate.hpp"
#include "target/target.hpp"

namespace khub {

/// `>= 9.0`: an operator, and a boolean, an integer or a string.
struct Criterion {
    std::string operation;
    Value operand;
};

/// A node of a `Predicate`.
struct Clause {
    enum class Type {
        always,
        never,
        all_of,
        any_of,
        negation,
        amd_gpu,
        processor,
        cu_count,
        pci_chip_id,
        target_processor,
        launch_limits,
        workspace_check,
        kind,
        capability,
        feature,
        attribute,
    };

    Type type = Type::always;
    std::vector<Clause> children;
    /// A leaf's `value`, as it was written.
    Value value;
    /// The attribute that a `Feature` or an `Attribute` reads.
    std::string attribute;
    /// The leaf holds if all of these comparisons hold.
    std::vector<Criterion> comparisons;

    static Clause parse(const Value& object);
    [[nodiscard]] Value to_json() const;
    /// The name that the predicate's JSON has in `type`.
    [[nodiscard]] std::string_view type_name() const;
    [[nodiscard]] bool is_about_task() const {
        return type == Type::launch_limits || type == Type::workspace_check;
    }
};

/// TensileLite's number for the processor named in `name`, or 0 if TensileLite does not know it.
int processor_number(std::string_view name);
Strings processor_names();

/// Whether a clause without children holds; nothing when that is unknown. It does not allocate.
std::optional<bool> leaf_holds(const Clause& leaf, const Target& target, const Task* task);
/// Describes the target's or task's actual value for what the leaf tests: `the target has 304`.
std::string leaf_finding(const Clause& leaf, const Target& target, const Task* task);

bool is_amd_gpu(const Target& target);

}  // namespace khub
