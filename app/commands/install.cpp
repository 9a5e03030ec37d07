#include <unistd.h>

#include <algorithm>

#include "author/build/build.hpp"
#include "command.hpp"
#include "installed_view.hpp"
#include "project_view.hpp"
#include "store/local_builds.hpp"

namespace khub {
namespace {

struct InstallArguments {
    Strings specs;
    SpecInstallOptions install;
    bool build = false;
};

int install_named(const InstallArguments& options, Services& services, Console& console) {
    std::vector<Spec> specs;
    for (const std::string& text : options.specs) {
        specs.push_back(Spec::parse(text));
        if (text.ends_with(".tar.zst") && is_file(text)) {
            throw Error(Errc::usage, "`" + text + "` is a file, not a kernel or a folder of builds")
                .with_hint("for a bundle, run `khub bundle import " + shell_quote(text) + "`");
        }
        if (options.build && !specs.back().is_folder) {
            throw Error(Errc::usage,
                        "`--build` compiles a folder of sources, and `" + text + "` is not one")
                .with_hint("a folder starts with `./`, `../` or `/`");
        }
    }
    const Destination destination = find_destination(services);
    for (const Spec& spec : options.build ? specs : std::vector<Spec>()) {
        build_for_this_machine(services, spec.name, console.is_quiet());
    }
    const auto installed = install_specs(services, specs, destination, options.install);
    console.result(Value::object({{"kernels", installed_json(installed)}}));
    print_installed(console, installed);
    // Scripts run this often, and need no advice.
    if (isatty(STDERR_FILENO) != 0 && !options.install.upgrade && !specs.front().is_folder &&
        std::ranges::none_of(installed, &InstalledKernel::changed)) {
        console.note("`--upgrade` asks the hub for a newer release");
    }
    return 0;
}

int run_install(const InstallArguments& options, Services& services, Console& console) {
    if (options.specs.empty()) {
        if (options.install.upgrade || options.install.alias || options.build) {
            throw Error(Errc::usage, "`--upgrade`, `--alias` and `--build` need a SPEC")
                .with_hint("`khub update` moves a project's pins");
        }
        return sync_and_report(services, console, {.install = options.install.common});
    }
    try {
        return install_named(options, services, console);
    } catch (const Error& error) {
        if (error.code() != Errc::not_found && error.code() != Errc::invalid_input) {
            throw;
        }
        for (const std::string& text : options.specs) {
            if (!text.starts_with('.') && !text.starts_with('/') && is_folder(text) &&
                (options.specs.size() == 1 || !find_local_builds(text).builds.empty())) {
                throw error.with_hint("for the folder of that name, write `./" + text + "`");
            }
        }
        throw;
    }
}

}  // namespace

void define_install(Command& root) {
    auto options = std::make_shared<InstallArguments>();
    Command& command = root.add("install", Section::using_kernels,
                                "Install the build that fits, and make it importable");
    command
        .explain(
            "A VERSION is a whole number (@2), a range (@>=2,<4), or a branch or commit "
            "(@rev:main). Run it in a virtual environment that has Torch or tvm-ffi. It edits no "
            "project; `khub add` does.")
        .example("khub install flash-attn")
        .example("khub install 'acme/fused@>=2,<4' --trust")
        .example("khub install ./my-kernel --build")
        .argument("SPEC", &options->specs,
                  "[owner/]name[@VERSION], or ./FOLDER; with none, this is `khub sync`")
        .flag("-U,--upgrade", options->install.upgrade,
              "Ask the hub, even if the installation satisfies SPEC")
        .flag("--alias", options->install.alias,
              "Also stand in for the Python package, such as flash_attn")
        .flag("--build", options->build, "Compile the folder's sources first");
    add_install_options(command, options->install.common).runs(options, run_install);
}

}  // namespace khub
