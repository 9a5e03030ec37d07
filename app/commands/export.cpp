#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct ExportFlags {
    std::string format = "kernels-lock";
    std::optional<std::string> output;
    LockModeFlags lock;
};

int run_export(const ExportFlags& flags, Services& services, Console& console) {
    const Lock lock = current_lock(services, Project::require(services), flags.lock.mode());
    const auto form =
        flags.format == "kernels-lock" ? KernelsLock::Form::current : KernelsLock::Form::legacy;
    const std::string text = KernelsLock::from(lock, form).to_text();
    if (flags.output) {
        replace_file(fs::absolute(*flags.output), text);
        console.note("Wrote " + *flags.output);
    } else if (!console.wants_json()) {
        console.raw(printable_json(text) + "\n");
    }
    console.result(
        Value::object({{"format", flags.format}, {"lock", parse_json(text, flags.format)}}));
    return 0;
}

}  // namespace

void define_export(Command& root) {
    const auto flags = std::make_shared<ExportFlags>();
    Command& command =
        root.add("export", Section::projects,
                 "Write the lock in the form that the kernels package reads")
            .example("khub export --format kernels-lock -o kernels.lock")
            .option("--format", "FORMAT", &flags->format,
                    "The legacy form is that of kernels 0.16 and before")
            .choices({"kernels-lock", "kernels-lock-legacy"})
            .option("-o,--output", "FILE", &flags->output, "Write to a file, not to stdout");
    add_lock_mode_flags(command, flags->lock).runs(flags, run_export);
}

}  // namespace khub
