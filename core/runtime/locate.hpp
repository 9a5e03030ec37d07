#pragma once

#include <optional>
#include <string>
#include <vector>

#include "environment/python_environment.hpp"
#include "format/release.hpp"
#include "runtime/context.hpp"
#include "select/machine.hpp"

namespace khub {

struct LocateRequest {
    Spec spec;
    std::vector<Target> targets;
    /// Whether the caller named the targets, which then decide the backend even for a link.
    bool targets_are_named = false;
    /// The kernel must be in the lock of the context's folder.
    bool must_be_locked = false;
    Version tvm_ffi;
    /// May be nullptr.
    const PythonEnvironment* python = nullptr;
};

struct LocatedBuild {
    /// Absent for a folder of builds.
    std::optional<RepoId> repo;
    Build build;
    fs::path folder;
    Machine machine;
    /// Where the vendor's runtime libraries may be, if the loader does not find them.
    const PythonEnvironment* python = nullptr;
};

/// The best tvm-ffi build on this machine's disk: in the folder that the spec names, else as the
/// project's lock pins it, else as it is linked into the environment, else in the cache.
LocatedBuild locate_build(const RuntimeContext& context, const LocateRequest& request);

}  // namespace khub
