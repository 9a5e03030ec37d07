#pragma once

#include <optional>
#include <vector>

#include "base/text.hpp"
#include "base/version.hpp"
#include "cuda/capability.hpp"

namespace khub::plugin {

struct ChosenArchs {
    /// As manifests and metadata spell them: `8.0`, `9.0a`, `12.0+PTX`.
    Strings archs;
    /// nvcc's options for them.
    Strings flags;
    bool fits = true;
};

/// What to compile a kernel table for.
///
/// `allowed` is its `cuda-capabilities`, `known` what the compiler can produce, and `devices` the
/// GPUs to serve, or none for all that it allows. A table that fits no device still
/// gets one arch, since the rest of the library refers to its symbols.
ChosenArchs choose_archs(const std::optional<Strings>& allowed, const Version& toolkit,
                         const std::vector<Capability>& known, std::vector<Capability> devices);

}  // namespace khub::plugin
