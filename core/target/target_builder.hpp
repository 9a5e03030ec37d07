#pragma once

#include "base/value.hpp"
#include "target/kind.hpp"
#include "target/target.hpp"

namespace khub {

inline constexpr std::size_t max_target_members = 512;

/// The kind of this name or alias. Throws `Errc::invalid_input`, listing the known ones.
const TargetKind& require_kind(const KindSource& kinds, const Value& name);

/// The error for a member that `kind` does not declare. It lists the declared options.
Error unknown_option(const TargetKind& kind, const Value& member);

/// Builds a target from a flat object whose tags are already expanded: checks the object, has the
/// kind's plugin normalize it, and adds the defaults. `host` is absent or another such object.
Target build_target(const KindSource& kinds, const Value& config);

}  // namespace khub
