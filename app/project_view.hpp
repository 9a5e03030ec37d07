#pragma once

#include <vector>

#include "command.hpp"
#include "console.hpp"
#include "project/dependencies.hpp"
#include "store/receipt.hpp"

namespace khub {

struct LockModeFlags {
    bool locked = false;
    bool frozen = false;

    /// Throws `Errc::usage` if both are set.
    [[nodiscard]] LockMode mode() const;
};

/// Declares `--locked` and `--frozen`.
Command& add_lock_mode_flags(Command& command, LockModeFlags& flags);
Command& add_signer_change_flag(Command& command, bool& accept);

/// `{"version", "revision", "commit"}`.
Value pin_json(const Release& release);

/// Prints each change, and gives the JSON member `changes`.
Value report_pin_changes(Console& console, const std::vector<PinChange>& changes);
/// The whole output of a command that edits the project.
void report_edit(Console& console, const EditResult& result);
/// Prints a line for each build, and gives the JSON member `kernels`.
Value report_bundled(Console& console, const std::vector<Receipt>& builds);

/// `khub sync`, which a bare `khub install` is too.
int sync_and_report(Services& services, Console& console, const SyncOptions& options);

/// Adds `way_on` to the hint of an error that says that the hub is out of reach.
Error with_air_gap_hint(const Error& error, std::string_view way_on);

/// `Project::require`, for a command whose job another one does outside projects.
Project require_project(Services& services, std::string_view way_without);

}  // namespace khub
