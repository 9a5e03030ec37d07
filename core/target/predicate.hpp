#pragma once

#include <memory>
#include <string>

#include "base/value.hpp"
#include "base/verdict.hpp"
#include "target/target.hpp"
#include "target/task.hpp"

namespace khub {

inline constexpr std::size_t max_predicate_depth = 24;
inline constexpr std::size_t max_predicate_clauses = 4096;

struct Clause;

/// A condition on a target or a task, in TensileLite's serialized form. A clause about something
/// that the target does not say is `unproven`, and `And`, `Or` and `Not` carry that on.
class Predicate {
public:
    /// Always holds.
    Predicate();

    /// Throws `Errc::invalid_input`, for a type that this khub does not know too.
    static Predicate parse(const Value& value);

    [[nodiscard]] Value to_json() const;
    /// For people: `Kind(cuda) and Capability(>= 9.0)`.
    [[nodiscard]] std::string to_string() const;
    [[nodiscard]] bool has_task_clauses() const;

    /// The reasons, whose topic is `requires`, name the clauses that decided. Without a task, a
    /// task clause is `unproven`.
    [[nodiscard]] Judgement evaluate(const Target& target, const Task* task = nullptr) const;
    /// For choosing a build. Task clauses guard each call, so they count against nothing here.
    [[nodiscard]] Judgement evaluate_hardware(const Target& target) const;
    /// The verdict of `evaluate`, with no allocation.
    [[nodiscard]] Verdict test(const Target& target, const Task* task = nullptr) const;

private:
    std::shared_ptr<const Clause> root_;
};

}  // namespace khub
