// The Python code in a link, run by a real interpreter that has no `kernels` package.

#include "environment/alias.hpp"
#include "environment/fixtures.hpp"

namespace khub {
namespace {

const Files package = {
    {"metadata.json", R"({"name": "gelu", "id": "_gelu_cpu_abc"})"},
    {"__init__.py", "from . import _ops\nfrom .gelu_fast import gelu_fast\n"},
    {"_ops.py", "print('registered')\n"},
    {"gelu_fast.py", "def gelu_fast(): return 42\n"},
    {"layers/__init__.py", "from .._ops import *\n"},
    {"layers/deep.py", "from ..gelu_fast import gelu_fast\n"},
};

struct Warnings : Reporter {
    void warning(std::string_view message) override { text += message; }
    std::string text;
};

const StandIn flash = {
    "flash_attn", "flash_attn", "2.8.3", {"flash_attn.ops", "flash_attn_2_cuda"}};

}  // namespace

TEST_CASE_FIXTURE(LinkFixture, "a kernel and its submodules run once and write no bytecode") {
    add(link("acme/gelu", 1, package));
    const Strings before = list_files(root / "cache");
    CHECK(python(R"(
import gelu.layers.deep, gelu._ops, importlib.util, sys
from gelu.gelu_fast import gelu_fast
assert gelu is sys.modules["_gelu_cpu_abc"] and gelu.gelu_fast is gelu_fast
assert gelu.layers.deep is sys.modules["_gelu_cpu_abc.layers.deep"]
assert importlib.util.find_spec("gelu.absent") is None
print(gelu.layers.deep.gelu_fast()))") == "registered\n42");
    CHECK(list_files(root / "cache") == before);
}

TEST_CASE_FIXTURE(LinkFixture, "old builds load without metadata, or with little") {
    add(link("acme/bare", 1, {{"bare/__init__.py", "from .x import y"}, {"bare/x.py", "y = 1"}}));
    add(link("acme/little", 1,
             {{"metadata.json", R"({"version": 1, "license": "MIT", "python-depends": []})"},
              {"__init__.py", "y = 2"},
              {"little/__init__.py", "raise SystemExit"}}));
    add(link("acme/fork", 1, {{"original/__init__.py", "y = 3"}}));
    CHECK(python("import bare.x, little, fork; print(bare.x.y, little.y, fork.y)") == "1 2 3");
}

TEST_CASE_FIXTURE(LinkFixture, "a zipped build loads, with its data and the files beside it") {
    const Link zipped = link(
        "acme/zipped", 1,
        {{"metadata.json", R"({"id": "_z_1", "build-layout": "zip"})"}, {"beside.py", "y = 2"}});
    (void)python(fmt::format(R"(
import zipfile
with zipfile.ZipFile("{}/_z_1.zip", "w") as archive:
    archive.writestr("__init__.py", "from . import beside")
    archive.writestr("inside.py", "y = 1")
    archive.writestr("table.txt", "data"))",
                             zipped.build.folder.string()));
    add(zipped);
    CHECK(python(R"(
import zipped.inside, importlib.resources as resources
print(zipped.inside.y, zipped.beside.y, (resources.files(zipped) / "table.txt").read_text()))") ==
          "1 2 data");
}

TEST_CASE_FIXTURE(LinkFixture, "a copy gets its own major of a dependency, without the cache") {
    const std::string asks = "from kernels import get_kernel_dep\nother = get_kernel_dep";
    Link top = link("acme/top", 1, {{"__init__.py", asks + "('Acme/base')"}, {"a,\"b\".txt", ""}});
    top.dependencies = {build("acme/base", 1, {{"__init__.py", asks + "('acme/top')\nmajor = 1"}})};
    top.build.depends = {{"Acme/base", top.dependencies[0].folder}};
    top.dependencies[0].depends = {{"acme/top", top.build.folder}};
    top.mode = LinkMode::copy;
    add(top);
    add(link("acme/base", 2, {{"__init__.py", "major = 2"}}));
    remove_tree(top.build.folder);
    remove_tree(top.dependencies[0].folder);
    CHECK(link_staleness(read_link(environment(), "top").value()) == "");
    CHECK(python(R"(
import top, base, importlib.metadata, importlib.util
assert top.other.other is top and importlib.util.find_spec("kernels") is None
assert all(file.locate().exists() for file in importlib.metadata.files("khub-kernel-top"))
print(top.other.major, base.major))") == "1 2");
}

TEST_CASE_FIXTURE(LinkFixture, "a link without its cache names the command that repairs it") {
    Link wanted = link("acme/gelu", 2);
    std::string repair = "khub install acme/gelu@2";
    SUBCASE("of a plain install") {}
    SUBCASE("of a project") {
        wanted.owners = {"/srv/my project"};
        repair = "khub sync -C '/srv/my project'";
    }
    add(wanted);
    remove_tree(root / "cache");
    const std::string error = try_python("import gelu").err;
    CHECK(contains(error, "ImportError: the files of `acme/gelu@2` are gone"));
    CHECK(contains(error, "run: " + repair + " --python " + (venv / "bin/python").string()));
}

TEST_CASE_FIXTURE(LinkFixture, "after Torch has changed, only the builds that still fit load") {
    const std::string cuda = "'12.8'";
    install_torch("2.13.0+cu128", cuda);
    const Files code = {{"__init__.py", ""}};
    add(link("acme/exact", 1, code, "torch213-cxx11-cu128-x86_64-linux"));
    add(link("acme/stable", 1, code, "torch-stable-abi210-cu126-x86_64-linux"));
    add(link("acme/pure", 1, code, "torch-cuda"));
    add(link("acme/anywhere", 1, code, "torch-universal"));
    const auto loading = [&](const std::string& version, const std::string& toolkit) {
        version.empty() ? remove_tree(site / "torch") : install_torch(version, toolkit);
        return python(R"(
for name in "exact", "stable", "pure", "anywhere":
    try:
        print(__import__(name) and name, end=" ")
    except ImportError as error:
        assert "2.13.0+cu128" in str(error) and f"khub install acme/{name}@1" in str(error))");
    };
    CHECK(loading("2.13.1+cu129", "'12.9'") == "exact stable pure anywhere");
    CHECK(loading("2.14.0+cu128", cuda) == "stable pure anywhere");
    CHECK(loading("2.13.0.dev20260101+cu128", cuda) == "stable pure anywhere");
    CHECK(loading("2.13.0+cu126", "'12.6'") == "stable pure anywhere");
    CHECK(loading("2.13.0+cu130", "'13.0'") == "pure anywhere");
    CHECK(loading("2.9.1+cu128", cuda) == "pure anywhere");
    CHECK(loading("2.13.0+cpu", "None") == "anywhere");
    CHECK(loading("", "") == "pure anywhere");
}

TEST_CASE_FIXTURE(LinkFixture, "a failure is blamed on Torch only if Torch has changed") {
    install_torch("2.6.0+cu124", "'12.4'");
    add(link("acme/gelu", 1, {{"__init__.py", "raise OSError('undefined symbol')"}},
             "torch26-cxx98-cu124-x86_64-linux"));
    CHECK(try_python("import gelu").err.ends_with("OSError: undefined symbol\n"));
    install_torch("2.6.0+cu126", "'12.6'");
    CHECK(contains(try_python("import gelu").err,
                   "Torch is now 2.6.0+cu126 (cuda 12.6), and does not load: undefined symbol"));
}

TEST_CASE_FIXTURE(LinkFixture, "text from a hub stays text, and an id cannot take another module") {
    Link odd =
        link("acme/odd", 1, {{"metadata.json", R"({"id": "../a'\nb"})"}, {"__init__.py", ""}});
    odd.build.revision = "'\"\"\"\nraise SystemExit(9) #";
    odd.build.commit = "\nRequires-Dist: evil";
    add(odd);
    add(link("acme/thief", 1, {{"metadata.json", R"({"id": "os"})"}, {"__init__.py", ""}}));
    CHECK(python("import odd, importlib.metadata as m; print(m.requires('khub-kernel-odd'))") ==
          "None");
    CHECK(contains(try_python("import thief").err, "its id `os` is taken"));
}

TEST_CASE_FIXTURE(LinkFixture, "an alias has the kernel's modules and a distribution's metadata") {
    const RepoId repo = RepoId::parse("acme/gelu");
    add(link("acme/gelu", 1, package));
    Warnings warnings;
    CHECK(make_alias(environment(), repo, flash, plain_install, warnings));
    CHECK(contains(warnings.text, "lacks `flash_attn.ops`, `flash_attn_2_cuda`"));
    CHECK(python(R"(
import flash_attn.layers.deep, gelu, importlib.metadata as metadata, importlib.util
assert flash_attn.gelu_fast is gelu.gelu_fast and flash_attn.layers is gelu.layers
assert importlib.util.find_spec("flash_attn.ops") is None and not hasattr(gelu, "__version__")
print(flash_attn.__version__, metadata.version("flash-attn"),
      *metadata.packages_distributions()["flash_attn"]))") == "registered\n2.8.3 2.8.3 flash-attn");

    add(link("acme/gelu", 2));
    CHECK(python("import flash_attn; print(flash_attn.answer)") == "42");
    SUBCASE("it goes with its link") {
        remove_links(environment(), {find_link(environment(), repo).value()});
        CHECK(list_files(site.parent_path()).empty());
    }
    SUBCASE("it goes with its last owner") {
        CHECK(make_alias(environment(), repo, flash, "/project", warnings));
        withdraw_alias(environment(), find_link(environment(), repo).value(), plain_install);
        CHECK(is_folder(links / "flash_attn"));
        withdraw_alias(environment(), find_link(environment(), repo).value(), "/project");
        // The link, its metadata, its stubs, and the module that pickles name.
        CHECK(list_folder(links).size() == 4);
    }
    SUBCASE("the real package, installed after it, is left alone") {
        write_file(site / "flash_attn/__init__.py", "real = True\n");
        remove_links(environment(), {find_link(environment(), repo).value()});
        CHECK(python("import flash_attn; print(flash_attn.real)") == "True");
    }
}

TEST_CASE_FIXTURE(LinkFixture, "an alias never replaces a real installation") {
    add(link("acme/gelu"));
    SUBCASE("its package") {
        write_file(site / "flash_attn/__init__.py", "real = True\n");
    }
    SUBCASE("its metadata") {
        write_file(site / "flash_attn-2.8.3.dist-info/INSTALLER", "pip\n");
    }
    const Strings before = list_files(site.parent_path());
    Warnings warnings;
    CHECK_FALSE(make_alias(environment(), RepoId::parse("acme/gelu"), flash, "/p", warnings));
    CHECK(contains(warnings.text, "installed"));
    CHECK(list_files(site.parent_path()) == before);
}

}  // namespace khub
