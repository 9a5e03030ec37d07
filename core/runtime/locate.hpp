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

/// What libkhub knows of the user's set-up: the same variables and files as the `khub` program.
struct RuntimeContext {
    /// `folder` stands for the working folder. Plugins are found beside the file of this code.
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
