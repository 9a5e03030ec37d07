#include <fmt/format.h>

#include "author/build/scaffold.hpp"
#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

struct MigrateOptions {
    std::string folder = ".";
    std::optional<std::string> edition;
    MigrationRequest request;
};

int run_migrate(const MigrateOptions& options, Services& /*services*/, Console& console) {
    const KernelSource source = KernelSource::load(options.folder);
    for (const std::string& warning : source.warnings) {
        console.warning(warning);
    }
    MigrationRequest request = options.request;
    if (options.edition) {
        request.edition = std::stoi(*options.edition);
    }
    const Migration migration = migrate_manifest(source, request, console);

    console.result(Value::object({{"name", source.manifest.name},
                                  {"from", source.manifest.edition},
                                  {"edition", migration.edition},
                                  {"changed", migration.changed},
                                  {"text", migration.text}}));
    if (request.dry_run && !console.wants_json()) {
        console.raw(migration.text);
    } else if (migration.changed) {
        console.line(fmt::format("Migrated {} from edition {} to {}", manifest_file,
                                 source.manifest.edition, migration.edition));
    } else {
        console.line(fmt::format("{} already suits edition {}", manifest_file, migration.edition));
    }
    return 0;
}

}  // namespace

void define_migrate(Command& root) {
    const auto options = std::make_shared<MigrateOptions>();
    root.add("migrate", Section::authors, "Rewrite a build.toml in another edition")
        .example("khub migrate")
        .example("khub migrate kernels/gelu --edition 4 --license MIT --dry-run")
        .argument("DIR", &options->folder, "The kernel's folder")
        .option("--edition", "N", &options->edition, "The edition to write (default: 6)")
        .choices({"3", "4", "5", "6"})
        .option("--license", "SPDX", &options->request.license,
                "The licence, for a manifest that has none")
        .flag("--dry-run", options->request.dry_run, "Print the new text, and change nothing")
        .runs(options, run_migrate);
}

}  // namespace khub
