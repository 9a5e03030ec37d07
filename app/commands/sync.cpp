#include "installed_view.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct SyncFlags {
    LockModeFlags lock;
    bool all_variants = false;
    InstallOptions install;
};

int run_sync(const SyncFlags& flags, Services& services, Console& console) {
    return sync_and_report(services, console,
                           {flags.lock.mode(), flags.all_variants, flags.install});
}

}  // namespace

void define_sync(Command& root) {
    const auto flags = std::make_shared<SyncFlags>();
    Command& command = root.add("sync", Section::projects, "Install what the project's lock pins")
                           .explain(
                               "While every build is in the cache, this asks no hub. So it hears "
                               "of a new yank only after `khub audit` or a download.")
                           .example("khub sync")
                           .example("khub sync --locked --target h100 --target mi300x");
    add_lock_mode_flags(command, flags->lock)
        .flag("--all-variants", flags->all_variants,
              "Also fetch the builds for all other machines");
    add_install_options(command, flags->install).runs(flags, run_sync);
}

}  // namespace khub
