#include "project_view.hpp"

namespace khub {
namespace {

struct RemoveFlags {
    Strings names;
    bool no_sync = false;
};

int run_remove(const RemoveFlags& flags, Services& services, Console& console) {
    require_project(services, "`khub uninstall NAME` removes an installed kernel");
    report_edit(console, remove_dependencies(services, flags.names, !flags.no_sync));
    return 0;
}

}  // namespace

void define_remove(Command& root) {
    const auto flags = std::make_shared<RemoveFlags>();
    root.add("remove", Section::projects,
             "Take kernels out of the project, its lock and the environment")
        .example("khub remove activation")
        .argument("NAME", &flags->names, "The dependencies")
        .required()
        .flag("--no-sync", flags->no_sync, "Edit and lock, and leave the environment alone")
        .runs(flags, run_remove);
}

}  // namespace khub
