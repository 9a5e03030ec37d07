// Run by the build: writes the man page and the completions into the `share` folder that it is
// given.

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "command_tree.hpp"
#include "manual.hpp"

namespace khub {
namespace {

void collect(const CommandPath& path, std::vector<CommandPath>& paths) {
    paths.push_back(path);
    for (const Command& child : path.back()->children) {
        CommandPath longer = path;
        longer.push_back(&child);
        collect(longer, paths);
    }
}

void write_all(const fs::path& share) {
    CommonOptions options;
    const Command root = command_tree(options);
    write_file(share / "man/man1/khub.1", man_page(root));
    write_file(share / "bash-completion/completions/khub", bash_completion(root));
    write_file(share / "zsh/site-functions/_khub", zsh_completion(root));
    write_file(share / "fish/vendor_completions.d/khub.fish", fish_completion(root));
}

}  // namespace

std::vector<CommandPath> all_commands(const Command& root) {
    std::vector<CommandPath> paths;
    collect({&root}, paths);
    return paths;
}

}  // namespace khub

int main(int argc, char** argv) {
    try {
        if (argc != 2) {
            throw khub::Error(khub::Errc::usage, "usage: khub-manual SHARE_FOLDER");
        }
        khub::write_all(argv[1]);
        return 0;
    } catch (const khub::Error& error) {
        fmt::print(stderr, "{}\n", error.message());
        return khub::exit_status(error.code());
    }
}
