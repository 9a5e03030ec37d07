#pragma once

#include <string>

#include "base/verdict.hpp"

namespace khub {

class BuildCode;

inline constexpr std::string_view namespace_topic = "namespace";

/// The names that a build claims in a process: its `id`, the Torch namespaces that it defines, and
/// each `namespace::operator` that it defines individually.
struct Namespaces {
    Strings names;
    /// `BuildCode::identity`. Two builds with the same identity are loaded once, so they cannot
    /// clash.
    std::string identity;

    static Namespaces of(const BuildCode& code);
    /// From a stored examination.
    static Namespaces from_value(const Value& examination);

    /// `no` for a namespace that is Torch's own.
    [[nodiscard]] Judgement judge_beside_torch() const;
    /// `unproven` if `other`, which belongs to the kernel `kernel`, claims one of the same names.
    /// It is not `no`, because each build still loads without the other.
    [[nodiscard]] Judgement judge_beside(const Namespaces& other, std::string_view kernel) const;
};

}  // namespace khub
