#include "project/bundles.hpp"
#include "project_view.hpp"

namespace khub {
namespace {

int run_bundle_import(const std::string& file, Services& services, Console& console) {
    const ImportedBundle imported = import_bundle(services, file);
    console.result(Value::object({{"kernels", report_bundled(console, imported.builds)}}));
    if (imported.wrote_lock) {
        console.note("The project had no `khub.lock`, and now has that of the bundle");
    }
    console.note("Run `khub sync --locked --offline` in the project to install them");
    return 0;
}

}  // namespace

void define_bundle_import(Command& root) {
    const auto file = std::make_shared<std::string>();
    root.add_to_group("bundle", "import", "Verify a bundle, and put its builds in the cache")
        .example("khub bundle import kernels.tar.zst")
        .argument("FILE", file.get(), "The bundle")
        .required()
        .runs(file, run_bundle_import);
}

}  // namespace khub
