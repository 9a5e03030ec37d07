#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/backends.hpp"
#include "catalog/catalog.hpp"
#include "environment/python_environment.hpp"
#include "format/release.hpp"
#include "select/machine.hpp"
#include "settings/settings.hpp"

namespace khub {

/// The user's settings, read from the same variables and files as the `khub` program reads.
struct RuntimeContext {
    /// `folder` acts as the working folder. Plugins are looked for beside the binary that contains
    /// this code.
    RuntimeContext(GlobalOptions options, const fs::path& folder);

    /// The devices of `spec`, else of `KHUB_TARGET`, else of this machine, with its CPU.
    [[nodiscard]] std::vector<Target> find_targets(const std::optional<std::string>& spec) const;

    Settings settings;
    Catalog catalog;
    Backends backends;
};

struct LocateRequest {
    Spec spec;
    std::vector<Target> targets;
    /// Whether the caller named the targets. If so they decide the backend, even for a linked
    /// kernel.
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

/// Finds the best tvm-ffi build on disk. It looks in the folder that the spec names, else at the
/// project's lock, else at the environment's links, else in the cache.
LocatedBuild locate_build(const RuntimeContext& context, const LocateRequest& request);

}  // namespace khub
