#include "project/lock_files.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct UpdateFlags {
    bool dry_run = false;
    LockOptions lock;
};

int run_update(const UpdateFlags& flags, Services& services, Console& console) {
    LockOptions options = flags.lock;
    options.update_all = options.update.empty();
    const Project project =
        require_project(services, "`khub install SPEC --upgrade` upgrades a kernel");
    const auto changes = lock_project(services, project, options, flags.dry_run);
    console.result(Value::object({{"changes", report_pin_changes(console, changes)}}));
    console.note(changes.empty() ? "No pin changed"
                 : flags.dry_run ? "Nothing was written"
                                 : "Run `khub sync` to install the new pins");
    return 0;
}

}  // namespace

void define_update(Command& root) {
    const auto flags = std::make_shared<UpdateFlags>();
    Command& command =
        root.add("update", Section::projects,
                 "Move pins to the newest releases that the project allows")
            .example("khub update")
            .example("khub update activation --dry-run")
            .argument("NAME", &flags->lock.update, "The kernels to move; all if none is named")
            .flag("--dry-run", flags->dry_run, "Say what would change, and write nothing");
    add_signer_change_flag(command, flags->lock.accept_signer_change).runs(flags, run_update);
}

}  // namespace khub
