#include "installed_view.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

struct AddFlags {
    Strings specs;
    bool no_sync = false;
    AddOptions add;
};

int run_add(const AddFlags& flags, Services& services, Console& console) {
    std::vector<Spec> specs;
    for (const std::string& text : flags.specs) {
        specs.push_back(Spec::parse(text));
    }
    AddOptions options = flags.add;
    options.sync = !flags.no_sync;

    // A `--target` that the project names limits the dependency. Any other is, as everywhere, the
    // machine to install for.
    GlobalOptions rest = services.flags();
    options.backend = std::exchange(rest.backend, std::nullopt);
    if (const auto project = Project::find(services)) {
        std::erase_if(rest.targets, [&](const std::string& target) {
            const bool is_named = project->file().find_target(target) != nullptr;
            if (is_named) {
                options.targets.push_back(target);
            }
            return is_named;
        });
    }
    Services local(std::move(rest), console);
    for (const std::string& target : local.flags().targets) {
        static_cast<void>(local.target_parser().parse(target));  // A mistyped name must not pass.
    }
    report_edit(console, add_dependencies(local, specs, options));
    return 0;
}

}  // namespace

void define_add(Command& root) {
    const auto flags = std::make_shared<AddFlags>();
    Command& command =
        root.add("add", Section::projects, "Add kernels to the project, lock and install them")
            .explain(
                "This makes khub.toml if there is no project. `--target NAME`, with a name from "
                "`khub target add`, limits the kernels to machines like that one. `--backend` is "
                "written into the project, for these kernels alone.")
            .example("khub add activation")
            .example("khub add 'acme/fused>=2,<4'")
            .example("khub add flash-attn@3 --target h100")
            .argument("SPEC", &flags->specs, "The kernels")
            .required()
            .flag("--alias", flags->add.alias,
                  "Also stand in for the Python package that the catalog names")
            .flag("--no-sync", flags->no_sync, "Edit and lock, and install nothing");
    add_signer_change_flag(command, flags->add.accept_signer_change);
    add_install_options(command, flags->add.install).runs(flags, run_add);
}

}  // namespace khub
