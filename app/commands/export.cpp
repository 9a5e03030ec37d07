#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "project/export/built_wheels.hpp"
#include "project/export/locked_wheels.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct ExportFlags {
    std::string format = "kernels-lock";
    std::optional<std::string> output;
    LockModeFlags lock;
    std::optional<std::string> builds;
    BuiltWheelOptions wheel;
};

int export_wheels(const ExportFlags& flags, Services& services, Console& console) {
    const fs::path folder = flags.output.value_or("dist");
    if (is_file(folder)) {
        throw Error(Errc::usage,
                    fmt::format("wheels go into a folder, and `{}` is a file", folder.native()));
    }
    std::vector<fs::path> files;
    if (flags.builds) {
        files = export_built_wheels(services, *flags.builds, fs::absolute(folder), flags.wheel);
    } else {
        const Project project = require_project(services, "name a folder of builds");
        files = export_locked_wheels(services, project,
                                     current_lock(services, project, flags.lock.mode()),
                                     fs::absolute(folder));
    }
    for (const fs::path& file : files) {
        console.line("Wrote " + (folder / file.filename()).native());
    }
    if (files.empty()) {
        console.note("The lock has no kernel for these machines");
    }
    console.result(
        Value::object({{"format", flags.format}, {"wheels", Strings(files.begin(), files.end())}}));
    return 0;
}

int run_export(const ExportFlags& flags, Services& services, Console& console) {
    if ((flags.wheel.name || flags.wheel.version) && !flags.builds) {
        throw Error(Errc::usage, "`--wheel-name` and `--wheel-version` need a folder of builds");
    }
    if (flags.format == "wheel") {
        return export_wheels(flags, services, console);
    }
    if (flags.builds) {
        throw Error(Errc::usage, "only `--format wheel` takes a folder of builds");
    }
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
                 "Write the locked kernels in a form that other tools read")
            .example("khub export --format kernels-lock -o kernels.lock")
            .example("khub export --format wheel --target h100 -o wheels")
            .example("khub export --format wheel build --wheel-version 1.4.0")
            .argument("BUILDS", &flags->builds,
                      "A folder of builds to make wheels of, in place of the lock")
            .option("--format", "FORMAT", &flags->format,
                    "The legacy form is that of kernels 0.16 and before")
            .choices({"kernels-lock", "kernels-lock-legacy", "wheel"})
            .option("-o,--output", "PATH", &flags->output,
                    "The file, in place of stdout; for wheels the folder, in place of dist")
            .option("--wheel-name", "NAME", &flags->wheel.name,
                    "The distribution's name, if not the kernel's")
            .option("--wheel-version", "VERSION", &flags->wheel.version,
                    "The distribution's version, if not the kernel's major");
    add_lock_mode_flags(command, flags->lock).runs(flags, run_export);
}

}  // namespace khub
