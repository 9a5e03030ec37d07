#include "target/predicate.hpp"

#include <algorithm>

#include "target/clause.hpp"

namespace khub {
namespace {

std::uint64_t size_or_zero(const Value& object, std::string_view key) {
    const Value* value = object.find(key);
    return value != nullptr ? value->as_size() : 0;
}

std::array<std::uint64_t, 3> read_extent(const Value& object, std::string_view key) {
    std::array<std::uint64_t, 3> extent{1, 1, 1};
    if (const Value* listed = object.find(key)) {
        const std::vector<Value>& items = listed->items();
        if (items.empty() || items.size() > extent.size()) {
            throw listed->error(fmt::format("`{}` must list 1 to 3 numbers: x, y and z", key));
        }
        for (std::size_t axis = 0; axis < items.size(); ++axis) {
            extent.at(axis) = items[axis].as_size();
        }
    }
    return extent;
}

}  // namespace

Task Task::parse(const Value& object) {
    object.refuse_unknown_keys({"stream_k", "workgroup_size", "workgroup_count", "global_split_u",
                                "auto_global_split_u", "output_elements",
                                "workspace_bytes_per_element", "grouped", "workspace_needed",
                                "grouped_workspace_needed", "workspace_supplied"});
    return {
        .stream_k = object.optional_bool("stream_k").value_or(false),
        .workgroup_size = read_extent(object, "workgroup_size"),
        .workgroup_count = read_extent(object, "workgroup_count"),
        .global_split_u = size_or_zero(object, "global_split_u"),
        .auto_global_split_u = size_or_zero(object, "auto_global_split_u"),
        .output_elements = size_or_zero(object, "output_elements"),
        .workspace_bytes_per_element = size_or_zero(object, "workspace_bytes_per_element"),
        .grouped = object.optional_bool("grouped").value_or(false),
        .workspace_needed = size_or_zero(object, "workspace_needed"),
        .grouped_workspace_needed = size_or_zero(object, "grouped_workspace_needed"),
        .workspace_supplied = size_or_zero(object, "workspace_supplied"),
    };
}

namespace {

using Type = Clause::Type;

bool is_list(const Clause& clause) {
    return clause.type == Type::all_of || clause.type == Type::any_of;
}

std::string plain(const Value& value) {
    return value.is_string() ? value.as_string() : to_json(value);
}

std::string describe(const Clause& clause, bool nested) {
    Strings parts;
    for (const Clause& child : clause.children) {
        parts.push_back(describe(child, is_list(clause)));
    }
    for (const Criterion& comparison : clause.comparisons) {
        parts.push_back(fmt::format("{} {}", comparison.operation, plain(comparison.operand)));
    }
    if (is_list(clause) && !parts.empty()) {
        const std::string text = join(parts, clause.type == Type::all_of ? " and " : " or ");
        return nested && parts.size() > 1 ? "(" + text + ")" : text;
    }
    if (clause.type == Type::attribute) {
        parts.front().insert(0, clause.attribute + " ");
    }
    if (!clause.value.is_null() && parts.empty()) {
        parts.push_back(plain(clause.value));
    }
    return parts.empty() && !is_list(clause)
               ? std::string(clause.type_name())
               : fmt::format("{}({})", clause.type_name(), join(parts, ", "));
}

/// Evaluates with `Not` pushed down to the leaves, so that every failure can be blamed on leaves.
struct Evaluation {
    const Target& target;
    const Task* task = nullptr;
    bool ignores_tasks = false;

    [[nodiscard]] static bool needs_all(const Clause& list, bool negated) {
        return (list.type == Type::all_of) != negated;
    }

    [[nodiscard]] bool is_transparent(const Clause& clause) const {
        return clause.type == Type::negation ||
               (clause.type == Type::amd_gpu && is_amd_gpu(target));
    }

    [[nodiscard]] Verdict verdict(const Clause& clause, bool negated) const {
        if (is_transparent(clause)) {
            return verdict(clause.children.front(), negated != (clause.type == Type::negation));
        }
        if (is_list(clause)) {
            const bool all = needs_all(clause, negated);
            Verdict result = all ? Verdict::yes : Verdict::no;
            for (const Clause& child : clause.children) {
                const Verdict next = verdict(child, negated);
                result = all ? std::max(result, next) : std::min(result, next);
            }
            return result;
        }
        if (ignores_tasks && clause.is_about_task()) {
            return Verdict::yes;
        }
        const std::optional<bool> holds =
            clause.type == Type::amd_gpu ? false : leaf_holds(clause, target, task);
        if (!holds) {
            return Verdict::unproven;
        }
        return *holds != negated ? Verdict::yes : Verdict::no;
    }

    /// Why the clause has the verdict `outcome`, which is not `yes`.
    [[nodiscard]] Strings explain(const Clause& clause, bool negated, Verdict outcome) const {
        if (is_transparent(clause)) {
            return explain(clause.children.front(), negated != (clause.type == Type::negation),
                           outcome);
        }
        if (!is_list(clause) || clause.children.empty()) {
            const std::string text = describe(clause, false);
            return {fmt::format(
                "{}, but {}", negated ? "Not(" + text + ")" : text,
                is_list(clause) ? "that never holds" : leaf_finding(clause, target, task))};
        }
        Strings causes;
        for (const Clause& child : clause.children) {
            if (verdict(child, negated) == outcome) {
                const Strings more = explain(child, negated, outcome);
                causes.insert(causes.end(), more.begin(), more.end());
                if (!needs_all(clause, negated)) {
                    // One cause is enough to rule out one alternative.
                    causes.resize(causes.size() - more.size() + 1);
                }
            }
        }
        return needs_all(clause, negated) ? causes : Strings{join(causes, "; or ")};
    }

    [[nodiscard]] Judgement judge(const Clause& root) const {
        Judgement judgement;
        if (const Verdict outcome = verdict(root, false); outcome != Verdict::yes) {
            for (const std::string& cause : explain(root, false, outcome)) {
                judgement.add(outcome, "requires", "requires " + cause);
            }
        }
        return judgement;
    }
};

bool mentions_task(const Clause& clause) {
    return clause.is_about_task() || std::ranges::any_of(clause.children, mentions_task);
}

}  // namespace

Predicate::Predicate() : root_(std::make_shared<const Clause>()) {}

Predicate Predicate::parse(const Value& value) {
    Predicate predicate;
    predicate.root_ = std::make_shared<const Clause>(Clause::parse(value));
    return predicate;
}

Value Predicate::to_json() const {
    return root_->to_json();
}

std::string Predicate::to_string() const {
    return describe(*root_, false);
}

bool Predicate::has_task_clauses() const {
    return mentions_task(*root_);
}

Judgement Predicate::evaluate(const Target& target, const Task* task) const {
    return Evaluation{target, task}.judge(*root_);
}

Judgement Predicate::evaluate_hardware(const Target& target) const {
    return Evaluation{target, nullptr, true}.judge(*root_);
}

Verdict Predicate::test(const Target& target, const Task* task) const {
    return Evaluation{target, task}.verdict(*root_, false);
}

}  // namespace khub
