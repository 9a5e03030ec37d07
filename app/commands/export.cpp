#include "base/atomic_file.hpp"
#include "base/json.hpp"
#include "project/export/built_wheels.hpp"
#include "project/export/cache_image.hpp"
#include "project/export/cyclonedx.hpp"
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

int export_image(const ExportFlags& flags, Services& services, const Project& project,
                 Console& console) {
    if (!flags.output) {
        throw Error(Errc::usage, "an image is a folder, and none is named")
            .with_hint("add `-o FOLDER`");
    }
    const Lock lock = current_lock(services, project, flags.lock.mode());
    if (!is_file(project.lock_path())) {
        console.warning(
            "an offline `khub sync` from the image needs a `khub.lock`; run `khub lock`");
    }
    const fs::path folder = fs::absolute(*flags.output).lexically_normal();
    const CacheImage image = export_cache_image(services, project, lock, folder);
    console.result(Value::object({{"format", flags.format},
                                  {"path", folder.native()},
                                  {"tag", cache_image_tag},
                                  {"digest", image.digest},
                                  {"platforms", image.platforms},
                                  {"kernels", report_bundled(console, image.builds)}}));
    console.line(fmt::format("Wrote {}:{} for {}, as {}", *flags.output, cache_image_tag,
                             join(image.platforms, " and "), image.digest));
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
    const Project project = Project::require(services);
    if (flags.format == "oci") {
        return export_image(flags, services, project, console);
    }
    const Lock lock = current_lock(services, project, flags.lock.mode());
    const bool is_bill = flags.format == "cyclonedx";
    const auto form =
        flags.format == "kernels-lock" ? KernelsLock::Form::current : KernelsLock::Form::legacy;
    const std::string text =
        is_bill ? printable_json(to_pretty_json(bill_of_materials(services, project, lock)))
                : KernelsLock::from(lock, form).to_text();
    if (flags.output) {
        replace_file(fs::absolute(*flags.output), is_bill ? text + "\n" : text);
        console.note("Wrote " + *flags.output);
    } else if (!console.wants_json()) {
        console.raw(printable_json(text) + "\n");
    }
    console.result(Value::object(
        {{"format", flags.format}, {is_bill ? "bom" : "lock", parse_json(text, flags.format)}}));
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
            .example("khub export --format cyclonedx -o kernels.cdx.json")
            .example("khub export --format oci -o image")
            .argument("BUILDS", &flags->builds,
                      "A folder of builds to make wheels of, in place of the lock")
            .option("--format", "FORMAT", &flags->format,
                    "The legacy form is that of kernels 0.16 and before")
            .choices({"kernels-lock", "kernels-lock-legacy", "wheel", "cyclonedx", "oci"})
            .option("-o,--output", "PATH", &flags->output,
                    "The file, in place of stdout; the folder for an image, or for wheels in "
                    "place of dist")
            .option("--wheel-name", "NAME", &flags->wheel.name,
                    "The distribution's name, if not the kernel's")
            .option("--wheel-version", "VERSION", &flags->wheel.version,
                    "The distribution's version, if not the kernel's major");
    add_lock_mode_flags(command, flags->lock).runs(flags, run_export);
}

}  // namespace khub
