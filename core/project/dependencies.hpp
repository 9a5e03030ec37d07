#pragma once

#include <string>
#include <vector>

#include "format/spec.hpp"
#include "project/lock_files.hpp"
#include "project/sync.hpp"

namespace khub {

// Each function here edits the project file and updates the lock. On failure it changes no file.

struct EditResult {
    std::vector<PinChange> changes;
    SyncResult synced;
};

struct AddOptions {
    /// Names of the project's targets that the dependencies are limited to.
    Strings targets;
    std::optional<std::string> backend;
    bool alias = false;
    /// Whether to install too.
    bool sync = true;
    bool accept_signer_change = false;
    InstallOptions install;
};

/// Adds or changes dependencies. Without a project, it creates `khub.toml` in the working folder.
EditResult add_dependencies(Services& services, const std::vector<Spec>& specs,
                            const AddOptions& options);

/// With `unlink`, it also removes the links that the project no longer has.
EditResult remove_dependencies(Services& services, const Strings& names, bool unlink);

/// Adds or changes a target, and makes a project where there is none.
EditResult add_target(Services& services, const std::string& name, const std::string& spec);
EditResult remove_target(Services& services, const std::string& name);

}  // namespace khub
