#pragma once

#include <string>

#include "base/verdict.hpp"

namespace khub {

class BuildCode;

inline constexpr std::string_view namespace_topic = "namespace";

/// The names that a build takes for itself in a process: its `id`, the Torch namespaces that it
/// defines, and each `namespace::operator` that it defines alone.
struct Namespaces {
    Strings names;
    /// Two builds with the same one are loaded once, and so take nothing from each other.
    std::string identity;

    static Namespaces of(const BuildCode& code);
    /// From a stored examination.
    static Namespaces from_value(const Value& examination);

    /// `no` for a namespace that is Torch's own.
    [[nodiscard]] Judgement judge_beside_torch() const;
    /// `unproven` for a name that `other`, of the kernel `kernel`, takes too: either one loads
    /// alone.
    [[nodiscard]] Judgement judge_beside(const Namespaces& other, std::string_view kernel) const;
};

}  // namespace khub
