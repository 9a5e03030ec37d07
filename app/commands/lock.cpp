#include "project/lock_files.hpp"
#include "project/provenance.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct LockFlags {
    bool check = false;
    bool dry_run = false;
    LockOptions lock;
};

int run_lock(const LockFlags& flags, Services& services, Console& console) {
    const Project project = Project::require(services);
    const auto before = read_file_if_exists(project.lock_path());
    std::vector<PinChange> changes;
    if (flags.check) {
        require_allowed_licenses(services, project,
                                 current_lock(services, project, LockMode::locked));
    } else {
        changes = lock_project(services, project, flags.lock, flags.dry_run);
    }
    if (changes.empty()) {
        console.note(flags.check ? "The lock is up to date"
                     : before == read_file_if_exists(project.lock_path())
                         ? "No pin changed"
                         : "Wrote `khub.lock`; no pin changed");
    }
    console.result(Value::object({{"changes", report_pin_changes(console, changes)}}));
    return 0;
}

}  // namespace

void define_lock(Command& root) {
    const auto flags = std::make_shared<LockFlags>();
    Command& command =
        root.add("lock", Section::projects,
                 "Pin the project's kernels in khub.lock, keeping existing pins")
            .example("khub lock")
            .example("khub lock --check")
            .flag("--check,--locked", flags->check,
                  "Write nothing; exit 6 if the lock is missing or out of date")
            .flag("--dry-run", flags->dry_run, "Say what would change, and write nothing");
    add_signer_change_flag(command, flags->lock.accept_signer_change).runs(flags, run_lock);
}

}  // namespace khub
