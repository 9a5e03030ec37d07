#include <fmt/format.h>

#include "author/build/scaffold.hpp"
#include "command.hpp"
#include "console.hpp"
#include "store/store.hpp"

namespace khub {
namespace {

struct NewOptions {
    std::string name;
    std::string framework = "torch";
};

int run_new(const NewOptions& options, Services& /*services*/, Console& console) {
    const auto repo =
        contains(options.name, "/") ? std::optional(RepoId::parse(options.name)) : std::nullopt;
    const std::string name = repo ? repo->name() : options.name;
    const Strings files = scaffold_kernel(name, repo, options.framework);

    console.result(Value::object(
        {{"kernel", repo ? repo->to_string() : fmt::format("{}/{}", local_owner, name)},
         {"path", fs::absolute(name).string()},
         {"files", files}}));
    console.line(fmt::format("Created {} in ./{}", options.name, name));
    console.note(
        fmt::format("To build it and make it importable: `khub install ./{} --build`", name));
    console.note(fmt::format("To release it: `khub publish {}{}`", name,
                             repo ? "" : " --repo-id OWNER/" + name));
    return 0;
}

}  // namespace

void define_new(Command& root) {
    const auto options = std::make_shared<NewOptions>();
    root.add("new", Section::authors, "Start a small working kernel in ./NAME")
        .explain("Without an owner it names no repository, so `khub publish` needs `--repo-id`.")
        .example("khub new acme/fused-gate")
        .example("khub new fast-norm --framework tvm-ffi")
        .argument("NAME", &options->name, "NAME, or OWNER/NAME to say where it is published")
        .required()
        .option("--framework", "NAME", &options->framework, "What calls it (default: torch)")
        .choices(scaffold_frameworks())
        .runs(options, run_new);
}

}  // namespace khub
