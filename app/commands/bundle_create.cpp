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

}  // namespace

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

}  // namespace khub
