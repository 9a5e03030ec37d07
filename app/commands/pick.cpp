#include "wheel/pick.hpp"

#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"

namespace khub {
namespace {

int run_pick(const PickOptions& options, Services& services, Console& console) {
    Value wheels = Value::array();
    for (const PickedWheel& wheel : pick_wheels(services, options)) {
        wheels.push_back(wheel.to_value());
        console.line(wheel.requirement());
    }
    console.result(Value::object({{"wheels", wheels}}));
    return 0;
}

}  // namespace

void define_pick(Command& root) {
    const auto options = std::make_shared<PickOptions>();
    root.add("pick", Section::using_kernels, "Find the wheel that works with this Torch and GPU")
        .explain(
            "It prints `NAME @ URL#sha256=HEX` for the highest version that has such a wheel. It "
            "asks the index of pip or uv and the places where the project's makers publish, or "
            "else only `--index` and `--find-links`. It takes no sdist and never changes Torch.")
        .example("khub pick flash-attn --install")
        .example("khub pick 'natten>=0.21' --target nvidia/h100 >> requirements.txt")
        .argument("REQUIREMENT", &options->requirements,
                  "A package's name, with extras and versions as pip takes them")
        .required()
        .option("--index", "URL", &options->indexes, "A simple index to ask")
        .option("--find-links", "URL|DIR", &options->find_links,
                "A page or folder of wheels, or a GitHub repository's releases")
        .flag("--pre", options->prereleases, "Also take prereleases")
        .option("--max-downloads", "N", &options->max_downloads,
                fmt::format("Try at most N wheels for a requirement (default: {})",
                            default_max_downloads))
        .flag("--install", options->install,
              "Install it: with `uv add` in a uv project, else with uv or pip")
        .runs(options, run_pick);
}

}  // namespace khub
