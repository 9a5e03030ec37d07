#include "format/project_file.hpp"

#include <doctest/doctest.h>

#include "base/files.hpp"
#include "base/toml.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

ProjectFile read_project(std::string_view tables, std::string_view kernels_table = "") {
    const Value own = parse_toml(tables, "khub.toml");
    const Value theirs = parse_toml(kernels_table, "pyproject.toml");
    return ProjectFile::read(&own, &theirs);
}

}  // namespace

TEST_CASE("the golden project file is read whole") {
    const ProjectFile project = read_project(read_file("tests/golden/project/khub.toml"));
    Strings written;
    for (const ProjectDependency& dependency : project.dependencies) {
        written.push_back(dependency.name + " " + to_inline_toml(write_dependency(dependency)));
    }
    CHECK(join(written, "\n") == R"(acme/fused ">=2,<4"
acme/nightly { revision = "main", when = { type = "Kind", value = "cuda" }, hub = "corp" }
activation 1
flash-attn { version = 3, targets = ["h100"], alias = true })");
    CHECK(project.target_names() == Strings{"h100", "mi300x"});
    CHECK(project.find_target("MI300X")->spec.at("rocm").as_string() == "7.2");
}

TEST_CASE("a dependency means the same however it was saved") {
    const ProjectFile clean = read_project("[dependencies]\n\"acme/gelu\" = 1\n");
    for (const std::string_view text :
         {"\xEF\xBB\xBF[dependencies]\r\n\t\"acme/gelu\"\t=\t1\r\n",
          "[dependencies]\n'Acme/GELU' = \"1\"", "dependencies = { 'acme/gelu' = ' ==1 ' }",
          "[dependencies.'acme/gelu']\nversion = '1'"}) {
        CHECK_MESSAGE(read_project(text).dependencies.at(0).same_as(clean.dependencies.at(0)),
                      text);
    }
}

TEST_CASE("the kernels package's table counts, and khub's may narrow it") {
    const ProjectFile project =
        read_project("targets.a = 'cpu'\ndependencies.'acme/a'.targets = 'A'",
                     "'acme/a' = 1\n'acme/b' = 2\n'acme/c' = '>= 0.0.2'");
    REQUIRE(project.dependencies.size() == 3);
    CHECK(project.dependencies[0].targets == Strings{"a"});
    CHECK_FALSE(project.dependencies[0].from_kernels_table);
    CHECK(project.dependencies[1].versions.exact() == 2);
    CHECK(project.dependencies[1].from_kernels_table);
    CHECK(project.dependencies[2].tag_range == ">=0.0.2");

    check_mentions(error_of([] { read_project("dependencies.'acme/a' = 2", "'acme/a' = 1"); }),
                   "asks for `acme/a@1`, but khub's dependencies ask for `acme/a@2`");
}

TEST_CASE("a bad project file is refused at the place of the fault") {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"[dependecies]", "did you mean `dependencies`"},
        {"[dependencies]\na = 1.5", "khub.toml:2:5: the version of `a` must be a whole number"},
        {"[dependencies]\na = -1", "khub.toml:2:5"},
        {"[dependencies]\na = 'latest'", "khub.toml:2:5"},
        {"[dependencies]\n'../a' = 1", "khub.toml:2:1"},
        {"[dependencies]\na = 1\nA = 1", "khub.toml:3:1: the dependency `A` is listed twice"},
        {"[dependencies]\na = { verison = 1 }", "did you mean `version`"},
        {"[dependencies]\na = { version = 1, revision = 'x' }", "both a `version` and a"},
        {"[dependencies]\na = { revision = '../x' }", "khub.toml:2:18"},
        {"[dependencies]\na = { targets = [] }", "are empty"},
        {"targets.h100 = 'x'\ndependencies.a.targets = ['h10']", "did you mean `h100`"},
        {"[targets]\n'a,b' = 'cpu'", "khub.toml:2:1: `a,b` cannot name a target"},
        {"[targets]\na = 1", "must be a string or a table"},
        {"[targets]\na = 'cpu'\nA = 'cpu'", "listed twice"},
    };
    for (const auto& one : cases) {
        const Error error = error_of([&] { read_project(one.first); });
        CHECK(error.code() == Errc::invalid_input);
        check_mentions(error, one.second);
    }
}

}  // namespace khub
