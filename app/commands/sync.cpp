#include "installed_view.hpp"
#include "project/sync_check.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct SyncFlags {
    LockModeFlags lock;
    bool all_variants = false;
    bool check = false;
    InstallOptions install;
};

int run_sync(const SyncFlags& flags, Services& services, Console& console) {
    const SyncOptions options{flags.lock.mode(), flags.all_variants, flags.install};
    if (!flags.check) {
        return sync_and_report(services, console, options);
    }
    if (flags.all_variants || flags.install.with_deps) {
        throw Error(Errc::usage, "`--check` cannot go with `--all-variants` or `--with-deps`");
    }
    const Strings differences = check_sync(services, Project::require(services), options);
    console.result(Value::object({{"differences", differences}}));
    if (!differences.empty()) {
        throw Error(Errc::lock_outdated, "what is installed does not match the lock")
            .with_notes(differences)
            .with_hint("run `khub sync`");
    }
    console.line("What is installed matches the lock");
    return 0;
}

}  // namespace

void define_sync(Command& root) {
    const auto flags = std::make_shared<SyncFlags>();
    Command& command = root.add("sync", Section::projects, "Install what the project's lock pins")
                           .explain(
                               "While every build is in the cache, this asks no hub. So it hears "
                               "of a new yank only after `khub audit` or a download.")
                           .example("khub sync")
                           .example("khub sync --check")
                           .example("khub sync --locked --target h100 --target mi300x");
    add_lock_mode_flags(command, flags->lock)
        .flag("--check", flags->check,
              "Change nothing; exit 6 if the lock or what is installed is out of date")
        .flag("--all-variants", flags->all_variants,
              "Also fetch the builds for all other machines");
    add_install_options(command, flags->install).runs(flags, run_sync);
}

}  // namespace khub
