#include <fmt/format.h>

#include <map>

#include "../../registry/cli/options.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "command.hpp"
#include "source/services.hpp"

namespace khub {
namespace {

struct ServeOptions {
    std::string folder;
    std::map<std::string, bool> flags;
    std::map<std::string, std::optional<std::string>> values;
};

int run_serve(const ServeOptions& options, Services& services, Console& /*console*/) {
    // A separate program, so that `khub` starts without the server's libraries.
    const fs::path server = executable_path().parent_path() / "khub-registry";
    if (!is_file(server)) {
        throw Error(Errc::failure, fmt::format("`{}` is not installed", server.string()))
            .with_note("it is the registry's server, and belongs beside `khub`");
    }
    Strings arguments{server.string(), "serve"};
    for (const auto& [name, is_set] : options.flags) {
        if (is_set) {
            arguments.push_back(name);
        }
    }
    for (const auto& [name, value] : options.values) {
        if (value) {
            arguments.insert(arguments.end(), {name, *value});
        }
    }
    if (const auto& root = services.flags().trusted_root) {
        arguments.insert(arguments.end(), {std::string(registry::trusted_root_option.name), *root});
    }
    arguments.push_back(options.folder.starts_with('-') ? "./" + options.folder : options.folder);
    exec_process({.arguments = arguments});
}

}  // namespace

void define_serve(Command& root) {
    const auto options = std::make_shared<ServeOptions>();
    Command& command = root.add("serve", Section::hosting, "Run a registry, or a mirror of a hub");
    command.example("khub serve ./registry --listen 127.0.0.1:8080")
        .example("khub serve ./mirror --upstream https://huggingface.co")
        .argument("DIR", &options->folder, std::string(registry::folder_option.help))
        .required();
    for (const auto& spec : registry::serve_options) {
        const std::string name(spec.name);
        if (spec.placeholder.empty()) {
            command.flag(name, options->flags[name], std::string(spec.help));
        } else {
            command.option(name, std::string(spec.placeholder), &options->values[name],
                           std::string(spec.help));
        }
    }
    command.runs(options, run_serve);
}

}  // namespace khub
