#include "target/clause.hpp"

#include <algorithm>

namespace khub {
namespace {

using Type = Clause::Type;

/// In the order of `Clause::Type`.
constexpr std::array<std::string_view, 16> type_names{
    "TruePred",  "FalsePred",       "And",          "Or",
    "Not",       "AMDGPU",          "Processor",    "CUCount",
    "PciChipId", "TargetProcessor", "LaunchLimits", "WorkspaceCheck",
    "Kind",      "Capability",      "Feature",      "Attribute"};

/// The longer operators come first, so that `>=` is not read as `>`.
constexpr std::array<std::string_view, 6> operations{"==", "!=", ">=", "<=", ">", "<"};

Type read_type(const Value& value) {
    // Some revisions of TensileLite write `PciChipID`.
    const std::string name = value.as_string() == "PciChipID" ? "PciChipId" : value.as_string();
    const auto* found = std::find(type_names.begin(), type_names.end(), name);
    if (found == type_names.end()) {
        const Strings known(type_names.begin(), type_names.end());
        throw value.error(fmt::format("unknown predicate type `{}`", name))
            .with_note(fmt::format("the types are {}", join(known, ", ")))
            .with_hint(did_you_mean(name, known));
    }
    return static_cast<Type>(found - type_names.begin());
}

const std::string& read_name(const Value& value) {
    if (value.as_string().empty()) {
        throw value.error("a name in a predicate cannot be empty");
    }
    return value.as_string();
}

void require_processor(const Value& value) {
    const Strings known = processor_names();
    if (!contains(known, value.as_string())) {
        throw value.error(fmt::format("TensileLite has no processor `{}`", value.as_string()))
            .with_note(fmt::format("it has {}", join(known, ", ")))
            .with_hint("test another one with the type `Attribute` and the name `arch`");
    }
}

std::vector<Criterion> read_capability_range(const Value& value) {
    const auto refusal = [&value] {
        return value.error(
            "`Capability` takes a string such as \"9.0\", \">=8.0\" or \">=8.0,<10\"");
    };
    if (!value.is_string()) {
        throw refusal();
    }
    std::vector<Criterion> comparisons;
    for (const std::string& part : split(value.as_string(), ',')) {
        std::string_view text = trim(part);
        const auto* operation =
            std::ranges::find_if(operations, [text](auto sign) { return text.starts_with(sign); });
        const bool is_bare = operation == operations.end();
        text = is_bare ? text : trim(text.substr(operation->size()));
        if (!Version::try_parse(text) || comparisons.size() == max_predicate_clauses) {
            throw refusal();
        }
        comparisons.push_back({std::string(is_bare ? "==" : *operation), text});
    }
    return comparisons;
}

Criterion read_attribute_comparison(const Value& value) {
    value.refuse_unknown_keys({"name", "op", "value"});
    const std::string operation = value.optional_string("op").value_or("==");
    const Value& operand = value.at("value");
    if (operation == "has") {
        return {operation, operand.as_string()};
    }
    if (std::find(operations.begin(), operations.end(), operation) == operations.end()) {
        throw value.error(fmt::format("`op` must be one of {} has, not `{}`",
                                      fmt::join(operations, " "), operation));
    }
    if (!operand.is_bool() && !operand.is_integer() && !operand.is_string()) {
        throw operand.error("an attribute is compared with a boolean, a whole number or a string")
            .with_hint("put a version in quotes");
    }
    const bool has_order =
        operand.is_integer() || (operand.is_string() && Version::try_parse(operand.as_string()));
    if (operation != "==" && operation != "!=" && !has_order) {
        throw operand.error(
            fmt::format("`{}` compares whole numbers and versions only", operation));
    }
    return {operation, operand};
}

void read_leaf(Clause& leaf, const Value& value) {
    leaf.value = value;
    switch (leaf.type) {
        case Type::processor:
        case Type::target_processor:
            require_processor(value);
            break;
        case Type::capability:
            leaf.comparisons = read_capability_range(value);
            break;
        case Type::kind:
            read_name(value);
            break;
        case Type::feature:
            leaf.attribute = std::string(feature_prefix) + read_name(value);
            break;
        case Type::attribute:
            leaf.comparisons = {read_attribute_comparison(value)};
            leaf.attribute = read_name(value.at("name"));
            break;
        default:
            static_cast<void>(value.as_size());
    }
}

struct Nesting {
    std::size_t depth = 0;
    bool in_amd_gpu = false;
};

Clause read_clause(const Value& object, Nesting nesting, std::size_t& count) {
    if (++nesting.depth > max_predicate_depth || ++count > max_predicate_clauses) {
        throw object.error(fmt::format("a predicate has at most {} levels and {} clauses",
                                       max_predicate_depth, max_predicate_clauses));
    }
    if (!object.is_object()) {
        throw object.error("a predicate must be an object with a `type`");
    }
    object.refuse_unknown_keys({"type", "value"});
    Clause clause;
    clause.type = read_type(object.at("type"));
    if (nesting.in_amd_gpu && (clause.type == Type::amd_gpu || clause.is_about_task())) {
        throw object.error(fmt::format("`{}` cannot stand inside `AMDGPU`, which tests a GPU",
                                       clause.type_name()));
    }

    const Value* value = object.find("value");
    if (clause.type == Type::always || clause.type == Type::never || clause.is_about_task()) {
        if (value != nullptr) {
            throw value->error(fmt::format("`{}` takes no `value`", clause.type_name()));
        }
    } else if (value == nullptr) {
        throw object.error(fmt::format("`{}` needs a `value`", clause.type_name()));
    } else if (clause.type == Type::all_of || clause.type == Type::any_of) {
        if (!value->is_array()) {
            throw value->error(fmt::format("`{}` takes a list of predicates", clause.type_name()));
        }
        for (const Value& item : value->items()) {
            clause.children.push_back(read_clause(item, nesting, count));
        }
    } else if (clause.type == Type::negation || clause.type == Type::amd_gpu) {
        if (!value->is_object()) {
            throw value->error(fmt::format("`{}` takes one predicate", clause.type_name()));
        }
        nesting.in_amd_gpu |= clause.type == Type::amd_gpu;
        clause.children.push_back(read_clause(*value, nesting, count));
    } else {
        read_leaf(clause, *value);
    }
    return clause;
}

}  // namespace

Clause Clause::parse(const Value& object) {
    std::size_t count = 0;
    return read_clause(object, {}, count);
}

std::string_view Clause::type_name() const {
    return type_names.at(static_cast<std::size_t>(type));
}

Value Clause::to_json() const {
    Value object = Value::object({{"type", type_name()}});
    if (type == Type::all_of || type == Type::any_of) {
        Value items = Value::array();
        for (const Clause& child : children) {
            items.push_back(child.to_json());
        }
        object.set("value", std::move(items));
    } else if (!children.empty()) {
        object.set("value", children.front().to_json());
    } else if (!value.is_null()) {
        object.set("value", value);
    }
    return object;
}

}  // namespace khub
