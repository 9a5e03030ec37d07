#include "command_tree.hpp"

namespace khub {

// The build generates this from the files in commands/.
void define_commands(Command& root);

namespace {

void add_next_steps(Command& command, const std::string& name) {
    for (Command& child : command.children) {
        add_next_steps(child, name + " " + child.name);
    }
    if (command.action) {
        command.action = [action = std::move(command.action), name](Services& services,
                                                                    Console& console) {
            try {
                return action(services, console);
            } catch (const Error& error) {
                throw with_next_step(error, name);
            }
        };
    }
}

}  // namespace

Command command_tree(CommonOptions& options) {
    GlobalOptions& global = options.global;
    Command root{.name = "khub", .summary = "A package manager for prebuilt GPU and CPU kernels"};
    root.example("khub install flash-attn")
        .example("khub why flash-attn --target nvidia/h100,torch=2.13,cuda=13.0")
        .option("--hub", "URL|NAME", &global.hub, "The hub to use")
        .option("--cache", "DIR", &global.cache, "The cache, shared with Hugging Face's tools")
        .option("--python", "EXE|DIR", &global.python, "The Python interpreter or environment")
        .option("--target", "SPEC", &global.targets,
                "The machine to choose for, in place of this one, such as "
                "nvidia/h100,torch=2.13,cuda=13.0")
        .option("--backend", "NAME", &global.backend, "The backend, in place of Torch's")
        .option("--catalog", "FILE", &global.catalogs, "One more catalog file")
        .flag("--trust", global.trust, "Allow publishers that are not marked or listed")
        .option("--trusted-root", "FILE", &global.trusted_root, "Replace Sigstore's public root")
        .flag("--offline", global.offline, "Use only the cache")
        .flag("--json", options.console.json, "Print one JSON object, on failure too")
        .option("-C", "DIR", &options.folder, "Run as if started in DIR")
        .flag("-q,--quiet", options.console.quiet, "Say only warnings, errors and results")
        .flag("-v,--verbose", options.console.verbose, "Say what khub is doing")
        .option("--color", "WHEN", &options.console.color, "When to use colour")
        .choices({"auto", "always", "never"});
    define_commands(root);
    add_next_steps(root, root.name);
    return root;
}

}  // namespace khub
