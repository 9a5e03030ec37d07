#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>

#include "base/json.hpp"
#include "target/clause.hpp"
#include "target/predicate.hpp"

namespace khub {
namespace {

using Type = Clause::Type;

// DLPack's device types.
constexpr int cuda_device = 2;
constexpr int rocm_device = 10;

constexpr std::array<std::pair<std::string_view, int>, 24> processors{{
    {"gfx803", 803},   {"gfx900", 900},   {"gfx906", 906},   {"gfx908", 908},   {"gfx90a", 910},
    {"gfx940", 940},   {"gfx941", 941},   {"gfx942", 942},   {"gfx950", 950},   {"gfx1010", 1010},
    {"gfx1011", 1011}, {"gfx1012", 1012}, {"gfx1030", 1030}, {"gfx1100", 1100}, {"gfx1101", 1101},
    {"gfx1102", 1102}, {"gfx1103", 1103}, {"gfx1150", 1150}, {"gfx1151", 1151}, {"gfx1152", 1152},
    {"gfx1153", 1153}, {"gfx1200", 1200}, {"gfx1201", 1201}, {"gfx1250", 1250},
}};
constexpr int oldest_compatible_processor = 900;
constexpr int processor_with_chip_ids = 950;

/// The chips in `chips_with_fallback` also run code made for the MI350X, `fallback_chip`. The
/// MI350X's own virtual function, 0x75b0, does not.
constexpr std::int64_t fallback_chip = 0x75a0;
constexpr std::array<std::int64_t, 6> chips_with_fallback{0x75a2, 0x75b2, 0x75a3,
                                                          0x75b3, 0x75a8, 0x75b8};

/// The target's attribute, else its host's.
const Value* find_attribute(const Target& target, std::string_view name) {
    constexpr std::string_view host_prefix = "host.";
    if (name.starts_with(host_prefix)) {
        return target.host().find(name.substr(host_prefix.size()));
    }
    const Value* own = target.find(name);
    return own != nullptr ? own : target.host().find(name);
}

bool is_version(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos;
}

std::uint64_t take_part(std::string_view& version) {
    std::uint64_t part = 0;
    std::from_chars(version.data(), version.data() + version.size(), part);
    const std::size_t dot = version.find('.');
    version.remove_prefix(dot == std::string_view::npos ? version.size() : dot + 1);
    return part;
}

/// Compares only as many parts as `bound` has, so 2.13.1 is equal to `2.13`.
std::strong_ordering compare_versions(std::string_view version, std::string_view bound) {
    while (!bound.empty()) {
        if (const auto order = take_part(version) <=> take_part(bound); std::is_neq(order)) {
            return order;
        }
    }
    return std::strong_ordering::equal;
}

bool satisfies(std::partial_ordering order, std::string_view operation) {
    if (operation == "!=") {
        return std::is_neq(order);
    }
    return (operation.ends_with('=') && std::is_eq(order)) ||
           (operation.starts_with('>') && std::is_gt(order)) ||
           (operation.starts_with('<') && std::is_lt(order));
}

bool compare(const Value& actual, const Criterion& comparison) {
    const Value& operand = comparison.operand;
    if (comparison.operation == "has") {
        return actual.is_array() && std::find(actual.items().begin(), actual.items().end(),
                                              operand) != actual.items().end();
    }
    std::partial_ordering order = std::partial_ordering::unordered;
    if (actual.is_integer() && operand.is_integer()) {
        order = actual.as_integer() <=> operand.as_integer();
    } else if (actual.is_string() && operand.is_string() && is_version(actual.as_string()) &&
               is_version(operand.as_string())) {
        order = compare_versions(actual.as_string(), operand.as_string());
    } else if (actual == operand) {
        order = std::partial_ordering::equivalent;
    }
    return satisfies(order, comparison.operation);
}

std::optional<bool> attribute_holds(const Clause& leaf, const Target& target) {
    const Criterion& comparison = leaf.comparisons.front();
    if (leaf.attribute == "keys") {
        return comparison.operation == "has" &&
               contains(target.keys(), comparison.operand.as_string());
    }
    const Value* actual = find_attribute(target, leaf.attribute);
    return actual != nullptr ? std::optional(compare(*actual, comparison)) : std::nullopt;
}

/// `9.0` for `sm_90`, or empty without an arch. The string is short enough to need no allocation.
std::string capability_of(const Target& target) {
    constexpr std::string_view prefix = "sm_";
    const Value* arch = target.find("arch");
    if (arch == nullptr || !arch->as_string().starts_with(prefix) ||
        arch->as_string().size() < prefix.size() + 2) {
        return {};
    }
    std::string digits = arch->as_string().substr(prefix.size());
    return digits.insert(digits.size() - 1, 1, '.');
}

std::optional<bool> capability_holds(const Clause& leaf, const Target& target) {
    const std::string capability = capability_of(target);
    if (capability.empty()) {
        return target.device_type() == cuda_device ? std::nullopt : std::optional(false);
    }
    return std::ranges::all_of(leaf.comparisons, [&](const auto& bound) {
        return satisfies(compare_versions(capability, bound.operand.as_string()), bound.operation);
    });
}

std::optional<bool> amd_leaf_holds(const Clause& leaf, const Target& target) {
    if (!is_amd_gpu(target)) {
        return false;
    }
    if (leaf.type == Type::cu_count) {
        const auto count = target.integer("cu_count");
        return count ? std::optional(*count == leaf.value.as_integer()) : std::nullopt;
    }
    const Value* arch = target.find("arch");
    if (arch == nullptr) {
        return std::nullopt;
    }
    const int processor = processor_number(arch->as_string());
    if (leaf.type == Type::pci_chip_id) {
        const auto chip = target.integer("pci_chip_id");
        const std::int64_t wanted = leaf.value.as_integer();
        return processor == processor_with_chip_ids && chip &&
               (*chip == wanted ||
                (wanted == fallback_chip &&
                 std::count(chips_with_fallback.begin(), chips_with_fallback.end(), *chip) != 0));
    }
    const int wanted = processor_number(leaf.value.as_string());
    return processor == wanted || (leaf.type == Type::target_processor &&
                                   wanted == oldest_compatible_processor && processor > wanted);
}

std::string task_finding(const Clause& leaf, const Task& task) {
    if (leaf.type == Type::launch_limits) {
        return task.stream_k ? "the kernel is stream-K"
                             : fmt::format("the launch has {} work items, and the limit is {}",
                                           work_items(task), max_work_items);
    }
    if (split_workspace(task) > max_split_workspace) {
        return fmt::format("splitting takes {} bytes of workspace, and the limit is {}",
                           split_workspace(task), max_split_workspace);
    }
    return fmt::format("the task needs {} bytes of workspace and is given {}",
                       workspace_needed(task), task.workspace_supplied);
}

std::string attribute_finding(const Target& target, std::string_view name) {
    if (name == "keys") {
        return fmt::format("the target's keys are {}", join(target.keys(), ", "));
    }
    const Value* actual = find_attribute(target, name);
    if (actual == nullptr) {
        return fmt::format("the target does not give `{}`", name);
    }
    return fmt::format("the target has {}={}", name,
                       actual->is_string() ? actual->as_string() : to_json(*actual));
}

}  // namespace

int processor_number(std::string_view name) {
    for (const auto& [known, number] : processors) {
        if (contains(name, known)) {
            return number;
        }
    }
    return 0;
}

Strings processor_names() {
    Strings names;
    for (const auto& [name, number] : processors) {
        names.emplace_back(name);
    }
    return names;
}

bool is_amd_gpu(const Target& target) {
    return target.device_type() == rocm_device;
}

std::optional<bool> leaf_holds(const Clause& leaf, const Target& target, const Task* task) {
    switch (leaf.type) {
        case Type::always:
        case Type::never:
            return leaf.type == Type::always;
        case Type::launch_limits:
            return task != nullptr ? std::optional(launch_fits(*task)) : std::nullopt;
        case Type::workspace_check:
            return task != nullptr ? std::optional(workspace_fits(*task)) : std::nullopt;
        case Type::kind:
            return target.kind() == leaf.value.as_string();
        case Type::capability:
            return capability_holds(leaf, target);
        case Type::feature: {
            const Value* feature = find_attribute(target, leaf.attribute);
            return feature != nullptr ? std::optional(!(*feature == false) && !(*feature == 0))
                                      : std::nullopt;
        }
        case Type::attribute:
            return attribute_holds(leaf, target);
        default:
            return amd_leaf_holds(leaf, target);
    }
}

std::string leaf_finding(const Clause& leaf, const Target& target, const Task* task) {
    std::string of_kind = fmt::format("the target's kind is {}", target.kind());
    switch (leaf.type) {
        case Type::always:
        case Type::never:
            return "that never holds";
        case Type::launch_limits:
        case Type::workspace_check:
            return task != nullptr ? task_finding(leaf, *task) : "no task is given";
        case Type::kind:
        case Type::amd_gpu:
            return of_kind;
        case Type::capability:
            if (const std::string capability = capability_of(target); !capability.empty()) {
                return fmt::format("the target's capability is {}", capability);
            }
            return target.device_type() == cuda_device ? attribute_finding(target, "arch")
                                                       : of_kind;
        case Type::feature:
        case Type::attribute:
            return attribute_finding(target, leaf.attribute);
        default:
            break;
    }
    if (!is_amd_gpu(target)) {
        return of_kind;
    }
    if (leaf.type == Type::pci_chip_id) {
        return processor_number(target.string("arch").value_or("")) == processor_with_chip_ids
                   ? attribute_finding(target, "pci_chip_id")
                   : "chip ids count on gfx950 only, and " + attribute_finding(target, "arch");
    }
    return attribute_finding(target, leaf.type == Type::cu_count ? "cu_count" : "arch");
}

}  // namespace khub
