#include <fmt/format.h>

#include "command.hpp"
#include "console.hpp"
#include "workflow/build/scaffold.hpp"

namespace khub {
namespace {

struct NewOptions {
    std::string name;
    std::string framework = "torch";
};

int run_new(const NewOptions& options, Services& /*services*/, Console& console) {
    const bool has_owner = contains(options.name, "/");
    const RepoId repo = RepoId::parse(has_owner ? options.name : "local/" + options.name);
    const Strings files = scaffold_kernel(repo.name(), repo, options.framework);

    console.result(Value::object({{"kernel", repo.to_string()},
                                  {"path", fs::absolute(repo.name()).string()},
                                  {"files", files}}));
    console.line(fmt::format("created {} in ./{}", repo.to_string(), repo.name()));
    console.note(
        fmt::format("to build it and make it importable: khub install ./{} --build", repo.name()));
    return 0;
}

}  // namespace

void define_new(Command& root) {
    const auto options = std::make_shared<NewOptions>();
    root.add("new", Section::authors, "Start a small working kernel in ./NAME")
        .example("khub new acme/fused-gate")
        .example("khub new fast-norm --framework tvm-ffi")
        .argument("NAME", &options->name, "NAME, or OWNER/NAME to say where it is published")
        .required()
        .option("--framework", "NAME", &options->framework, "What calls it (default: torch)")
        .choices(scaffold_frameworks())
        .runs(options, run_new);
}

}  // namespace khub
