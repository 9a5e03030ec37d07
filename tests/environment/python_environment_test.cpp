#include "environment/python_environment.hpp"

#include "environment/fixtures.hpp"
#include "support/errors.hpp"

namespace khub {
namespace {

/// Lays out installations whose "interpreters" are empty files: nothing here may be run.
struct Installations : Scratch {
    fs::path base(const std::string& prefix, const std::string& name = "python3.12") const {
        write_file(root / prefix / "bin" / name, "", 0755);
        fs::create_symlink(name, root / prefix / "bin/python3");
        write_file(root / prefix / "lib" / name / "os.py", "");
        make_folders(root / prefix / "lib" / name / "site-packages");
        return root / prefix;
    }

    fs::path venv(const std::string& prefix, const fs::path& home, const std::string& config,
                  const std::string& name = "python3.12") const {
        write_file(root / prefix / "pyvenv.cfg", "home = " + (home / "bin\n").string() + config);
        make_folders(root / prefix / "bin");
        fs::create_symlink(home / "bin/python3", root / prefix / "bin/python");
        make_folders(root / prefix / "lib" / name / "site-packages");
        return root / prefix;
    }
};

const std::string isolated = "include-system-site-packages = false\n";
const fs::path site = "lib/python3.12/site-packages";

}  // namespace

TEST_CASE_FIXTURE(Installations, "a virtual environment is read without following its symlink") {
    const fs::path home = base("base");
    const fs::path prefix = venv("v", home, isolated + "version = 3.12.4\n");
    for (const fs::path& name : {prefix, prefix / "", prefix / "bin/python", prefix / "bin/.."}) {
        const auto python = PythonEnvironment::open(name);
        CHECK(python.kind() == EnvironmentKind::venv);
        CHECK(python.prefix() == prefix);
        CHECK(python.base_prefix() == home);
        CHECK(python.base_interpreter() == home / "bin/python3.12");
        CHECK(python.version() == Version{3, 12});
        CHECK_FALSE(python.free_threaded());
        CHECK(python.include_folder() == home / "include/python3.12");
        CHECK(python.site_folders() == std::vector{prefix / site});
    }
}

TEST_CASE_FIXTURE(Installations, "uv's free-threaded environment is told from an ordinary one") {
    const fs::path home = base("base", "python3.13t");
    write_file(home / "lib/python3.13/os.py", "");
    const auto python = PythonEnvironment::open(
        venv("v", home, "UV = 0.9.0\r\nversion_info=3.13.1\r\n" + isolated, "python3.13t"));
    CHECK(python.kind() == EnvironmentKind::uv);
    CHECK(python.free_threaded());
    CHECK(python.install_folder() == root / "v/lib/python3.13t/site-packages");
    CHECK(python.include_folder() == home / "include/python3.13t");
}

TEST_CASE_FIXTURE(Installations, "an environment of copies finds its base through its settings") {
    const fs::path home = base("base");
    const fs::path prefix = venv("v", home, "version = 3.12.4\n");
    fs::remove(prefix / "bin/python");
    write_file(prefix / "bin/python", "");
    CHECK(PythonEnvironment::open(prefix).base_interpreter() == home / "bin/python3.12");
}

TEST_CASE_FIXTURE(Installations, "conda's second name for its library folder is not a version") {
    write_file(root / "c/bin/python", "");
    write_file(root / "c/lib/python3.12/os.py", "");
    fs::create_symlink("python3.12", root / "c/lib/python3.1");
    make_folders(root / "c/conda-meta");
    make_folders(root / "c" / site);
    make_folders(root / "home/.local" / site);
    const auto python = PythonEnvironment::open(root / "c");
    CHECK(python.kind() == EnvironmentKind::conda);
    CHECK(python.version() == Version{3, 12});
    CHECK(python.install_folder() == root / "c" / site);
    CHECK(python.site_folders() == std::vector{root / "home/.local" / site, root / "c" / site});
    const ScopedVariable no_user("PYTHONNOUSERSITE", "1");
    CHECK(python.reread().site_folders() == std::vector{root / "c" / site});
}

TEST_CASE_FIXTURE(Installations, "folders come in the order of sys.path") {
    const fs::path home = base("base");
    const fs::path prefix = venv("v", home, "");
    for (const char* folder : {"first", "a", "b", "hidden", "home/.local/lib/python3.12"}) {
        make_folders(root / folder / "site-packages");
    }
    write_file(prefix / site / "b.pth", "# a note\nimport os\n\n../../../../b\nmissing\n");
    write_file(prefix / site / "a.pth", (root / "a").string() + "\r\n");
    write_file(prefix / site / ".hidden.pth", (root / "hidden").string());
    const ScopedVariable path("PYTHONPATH", (root / "first").string() + ":/nonexistent");
    CHECK(PythonEnvironment::open(prefix).site_folders() ==
          std::vector{root / "first", prefix / site, root / "a", root / "b",
                      root / "home/.local" / site, home / site});
}

TEST_CASE_FIXTURE(Scratch, "the system's Python is read as it describes itself") {
    ProcessOptions options;
    options.arguments = {test_python, "-c", R"(
import sys, sysconfig
print("%d.%d" % sys.version_info[:2], sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))
print(*[each for each in sys.path if "packages" in each])
print(*[name for name in sys.stdlib_module_names if name[0] != "_"]))"};
    const Strings told = split_lines(run_process(options).out);
    REQUIRE(told.size() == 3);

    const auto python = PythonEnvironment::open(test_python);
    CHECK(python.is_isolated() == is_folder(test_python.parent_path() / "../conda-meta"));
    CHECK(split(told[0], ' ') == Strings{python.version().to_string(), python.install_folder(),
                                         python.standard_library()});
    Strings folders(python.site_folders().begin(), python.site_folders().end());
    std::erase_if(folders, [](const std::string& each) { return !contains(each, "packages"); });
    CHECK(join(folders, " ") == told[1]);
    for (const std::string& name : split(told[2], ' ')) {
        CHECK_MESSAGE(python.is_standard_module(name), name);
    }
    CHECK_FALSE(python.is_standard_module("activation"));
}

TEST_CASE_FIXTURE(Installations, "the most deliberate choice of an environment wins") {
    const fs::path home = base("base");
    const fs::path conda = base("conda");
    const fs::path active = venv("active", home, isolated);
    const fs::path named = venv("named", home, isolated);
    const auto found = [&](const std::optional<std::string>& requested = std::nullopt) {
        return PythonEnvironment::find(requested, root / "project/src").value().prefix();
    };
    const ScopedVariable path("PATH", (home / "bin").string());
    CHECK(found() == home);
    const ScopedVariable prefix("CONDA_PREFIX", conda.string());
    const ScopedVariable in_base("CONDA_DEFAULT_ENV", "base");
    CHECK(found() == conda);
    const fs::path own = venv("project/.venv", home, isolated);
    CHECK(found() == own);
    const ScopedVariable in_work("CONDA_DEFAULT_ENV", "work");
    CHECK(found() == conda);
    const ScopedVariable activated("VIRTUAL_ENV", active.string());
    CHECK(found() == active);
    CHECK(found(named) == named);
    CHECK(found("python3") == home);
    CHECK(found("3.12") == home);
}

TEST_CASE_FIXTURE(Installations, "a shim is asked which interpreter it starts") {
    const fs::path home = base("versions/3.12");
    write_file(root / "shims/python3", "#!/bin/sh\necho " + (home / "bin/python3").string(), 0755);
    CHECK(PythonEnvironment::open(root / "shims/python3").prefix() == home);
}

TEST_CASE_FIXTURE(Installations, "what is no environment is refused by name") {
    const ScopedVariable path("PATH", (root / "nothing").string());
    CHECK_FALSE(PythonEnvironment::find(std::nullopt, root));
    const auto refusal = [](const fs::path& name) {
        return error_of([&] { PythonEnvironment::open(name); });
    };
    CHECK(refusal(root / "absent").code() == Errc::usage);
    check_mentions(refusal(root), "no `bin/python`");
    check_mentions(refusal(dir.write("bin/ruby", "")), "not a CPython 3 interpreter");
    check_mentions(refusal(venv("v", root / "gone", "")), "lost its interpreter");
    const ScopedVariable activated("VIRTUAL_ENV", (root / "deleted").string());
    check_mentions(error_of([&] { PythonEnvironment::find(std::nullopt, root); }), "VIRTUAL_ENV");
}

TEST_CASE_FIXTURE(Installations, "modules and distributions are found in every form") {
    const fs::path folder = venv("v", base("base"), isolated) / site;
    for (const char* file : {"plain.py", "fast.cpython-312-x86_64-linux-gnu.so", "pack/__init__.py",
                             "pack/sub.py", "nvidia/cutlass/__init__.py", "gone/__pycache__/a.pyc",
                             "notes.txt", "Nvidia_Cutlass.DSL-4.1.dist-info/METADATA"}) {
        write_file(folder / file, "");
    }
    write_file(folder / "old.egg-info/PKG-INFO", "Name: old\nVersion: 0.3\n");
    write_file(folder / "__editable___dev_1_0_finder.py",
               "MAPPING: dict[str, str] = {'other': '/src/other', 'dev': '/src/dev'}\n");
    const auto python = PythonEnvironment::open(root / "v");
    for (const char* name : {"plain", "fast", "pack", "pack.sub", "nvidia", "nvidia.cutlass"}) {
        CHECK_MESSAGE(python.find_module(name), name);
    }
    for (const char* name : {"gone", "notes", "pack.other", "plai", "plain.x", "", "..", "a/b"}) {
        CHECK_MESSAGE(!python.find_module(name), name);
    }
    CHECK(python.find_module("dev") == "/src/dev");
    CHECK(python.find_distribution("nvidia-cutlass-dsl").value().version == "4.1");
    CHECK(python.find_distribution("old").value().version == "0.3");
    CHECK_FALSE(python.find_distribution("nvidia"));
}

TEST_CASE_FIXTURE(Installations, "frameworks are found, and what Torch left behind is not one") {
    const fs::path folder = venv("v", base("base"), isolated) / site;
    write_file(folder / "torch/lib/leftover.so", "");
    write_file(folder / "tvm_ffi/__init__.py", "__version__ = '0.0.0.dev0'\n");
    write_file(folder / "tvm_ffi/_version.py",
               "__version__: str\n__version__ = version = '0.1.15.post2'\n");
    write_file(folder / "mlx/core.cpython-312-darwin.so", "");
    write_file(folder / "mlx-0.31.2.dist-info/METADATA", "");
    const auto python = PythonEnvironment::open(root / "v");
    CHECK_FALSE(python.torch());
    CHECK_FALSE(python.torch_cxx11_abi());
    CHECK(python.tvm_ffi().value().full_version == "0.1.15.post2");
    CHECK(python.tvm_ffi().value().version.to_string() == "0.1");
    CHECK(python.mlx().value().version.to_string() == "0.31");

    write_file(folder / "torch/__init__.py", "");
    write_file(folder / "torch/version.py", "__version__ = '2.9.1'\ncuda = '12.8'\n");
    CHECK(python.reread().torch().value().backend == "cuda");
    write_file(folder / "torch_neuronx/__init__.py", "");
    CHECK(python.reread().torch().value().backend == "neuron");
}

TEST_CASE_FIXTURE(Installations, "packages are added with the tool that the environment has") {
    const fs::path home = base("base");
    const fs::path with_pip = venv("pip", home, isolated);
    write_file(with_pip / site / "pip/__init__.py", "");
    const fs::path with_uv = venv("uv", home, "uv = 0.9.0\n" + isolated);
    write_file(root / "tools/uv", "", 0755);
    const ScopedVariable path("PATH", (root / "tools").string());

    const auto python = PythonEnvironment::open(with_pip);
    CHECK(python.install_command({"einops>=0.8"}) ==
          Strings{with_pip / "bin/python", "-m", "pip", "install", "einops>=0.8"});
    CHECK(PythonEnvironment::open(with_uv).install_command({"einops"}) ==
          Strings{"uv", "pip", "install", "--python", with_uv / "bin/python", "einops"});
    for (const char* word : {"--index-url=x", "./evil", "a @ https://x/y", "evil.tar.gz", ""}) {
        CHECK(error_of([&] { (void)python.install_command({word}); }).code() ==
              Errc::invalid_input);
    }
}

}  // namespace khub
