#include "project/run.hpp"
#include "base/error.hpp"
#include "installed_view.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct RunFlags {
    RunOptions run;
    LockModeFlags lock;
};

int run_run(const RunFlags& flags, Services& services, Console& console) {
    RunOptions run = flags.run;
    run.sync.mode = flags.lock.mode();
    if (run.command.empty()) {
        throw Error(Errc::usage, "`khub run` needs a command")
            .with_hint("for example, `khub run -- python train.py`");
    }
    if (run.record && (run.strict || run.sync.mode != LockMode::refresh)) {
        throw Error(Errc::usage, "`--record` cannot go with `--strict`, `--locked` or `--frozen`")
            .with_hint("record first, then run again with those");
    }
    try {
        return run_in_project(services, run);
    } catch (const StartFailure& failure) {
        console.fail(failure);
        return failure.status();
    }
}

}  // namespace

void define_run(Command& root) {
    const auto flags = std::make_shared<RunFlags>();
    Command& command =
        root.add("run", Section::projects, "Run a command with the project's locked kernels")
            .example("khub run -- python train.py")
            .example("khub run --record -- python benchmark.py")
            .flag("--strict", flags->run.strict, "Let no kernel load that is not locked")
            .flag("--record", flags->run.record,
                  "Add the kernels that the command asks for to the project")
            .passes_rest(flags->run.command);
    add_lock_mode_flags(command, flags->lock);
    add_install_options(command, flags->run.sync.install).runs(flags, run_run);
}

}  // namespace khub
