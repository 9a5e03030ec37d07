#include "project/bundles.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct BundleCreateFlags {
    std::string output;
    bool all_variants = false;
    LockModeFlags lock;
};

int run_bundle_create(const BundleCreateFlags& flags, Services& services, Console& console) {
    const fs::path file = fs::absolute(flags.output);
    const auto builds = create_bundle(services, Project::require(services), file,
                                      {flags.lock.mode(), flags.all_variants});
    console.result(
        Value::object({{"file", file.string()}, {"kernels", report_bundled(console, builds)}}));
    console.note("Wrote " + flags.output + " (" + format_size(fs::file_size(file)) + ")");
    return 0;
}

void define_bundle_create(Command& root) {
    const auto flags = std::make_shared<BundleCreateFlags>();
    Command& command =
        root.add_to_group("bundle", "create", "Pack the lock and its builds into one file")
            .example("khub bundle create -o kernels.tar.zst")
            .example("khub bundle create -o h100.tar.zst --locked --target h100")
            .option("-o,--output", "FILE", &flags->output, "The bundle to write")
            .required()
            .flag("--all-variants", flags->all_variants, "Pack every build, for whatever machine");
    add_lock_mode_flags(command, flags->lock).runs(flags, run_bundle_create);
}

int run_bundle_import(const std::string& file, Services& services, Console& console) {
    const ImportedBundle imported = import_bundle(services, file);
    console.result(Value::object({{"kernels", report_bundled(console, imported.builds)}}));
    if (imported.wrote_lock) {
        console.note("The project had no `khub.lock`, and now has that of the bundle");
    }
    console.note("Run `khub sync --locked --offline` in the project to install them");
    return 0;
}

void define_bundle_import(Command& root) {
    const auto file = std::make_shared<std::string>();
    root.add_to_group("bundle", "import", "Verify a bundle, and put its builds in the cache")
        .example("khub bundle import kernels.tar.zst")
        .argument("FILE", file.get(), "The bundle")
        .required()
        .runs(file, run_bundle_import);
}

}  // namespace

void define_bundle(Command& root) {
    define_bundle_create(root);
    define_bundle_import(root);
}

}  // namespace khub
