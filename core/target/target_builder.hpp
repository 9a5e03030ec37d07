#pragma once

#include "base/value.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

namespace khub {

inline constexpr std::size_t max_target_members = 512;

/// The kind of this name or alias. Throws `Errc::invalid_input`, listing the known ones.
const TargetKind& require_kind(const KindSource& kinds, const Value& name);

/// The error for a member that `kind` does not declare, which lists those that it does.
Error unknown_option(const TargetKind& kind, const Value& member);

/// Checks a flat object whose tags are expanded, has its plugin normalize it, and adds the
/// defaults. Its `host` is absent or another such object.
Target build_target(const KindSource& kinds, const Value& config);

}  // namespace khub
