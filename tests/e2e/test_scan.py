"""`khub scan` of environments. Where this machine can tell, a real import confirms the verdict."""

import json
import os
import shutil
import sys
import sysconfig

import pytest

from support.binaries import calling, defining, foreign_library, hip_library, library, provider
from support.builds import build_files, write_files
from support.cli import KHUB
from support.native_packages import (
    CUDA_CODE,
    LOAD,
    add_cuda_torch,
    distribution,
    extension,
    importing,
    install,
    needing,
    package,
    scan,
    verdicts,
)
from support.projects import CPU_BUILD

H100 = ("--target", "nvidia/h100")
CPU = ("--target", "cpu")
GOOD = "from . import _good\n"
OTHER_PYTHON = "cpython-38-x86_64-linux-gnu"


def good():
    return {"_good.so": extension("_good")}


def bad(name="_bad"):
    return {f"{name}.so": needing("libmpi.so.40", name)}


def plain():
    return library(defining("run"))


def lacks_torch_symbol(name):
    links = (provider("libc10.so", "_ZN3c106stableEi"),)
    return extension(name, calling("_ZN3c106stableEi"), links=links)


# The package's Python code, its libraries, its verdict, and whether importing it works.
CASES = {
    "imported": lambda: (GOOD + "from . import _bad", good() | bad(), "no", False),
    "imported by a submodule": lambda: (
        GOOD + "from .a import b",
        good() | bad() | {"a/__init__.py": "", "a/b.py": "import p._bad"},
        "no",
        False,
    ),
    "opened by its path": lambda: (
        GOOD + LOAD + "ctypes.CDLL(os.path.join(here, 'libbad.so'))",
        good() | {"libbad.so": needing("libmpi.so.40")},
        "no",
        False,
    ),
    "the only one, and hidden": lambda: (
        "try:\n from . import _bad\nexcept ImportError: pass",
        bad(),
        "no",
        True,
    ),
    "hidden, beside a library that only it needs": lambda: (
        "try:\n from . import _bad\nexcept ImportError: pass",
        {
            "_bad.so": extension(
                "_bad",
                calling("absent"),
                links=(provider("libhelp.so", "help"),),
                flags=("-Wl,-rpath,$ORIGIN",),
            ),
            "libhelp.so": provider("libhelp.so", "help"),
        },
        "no",
        True,
    ),
    "an optional module": lambda: (
        GOOD + "try:\n from . import _bad\nexcept ImportError: pass",
        good() | bad(),
        "yes",
        True,
    ),
    "a module for one feature": lambda: (
        GOOD + "def f():\n from . import _bad",
        good() | bad(),
        "yes",
        True,
    ),
    "a module that nothing imports": lambda: (GOOD, good() | bad(), "yes", True),
    "a plugin of the library that is opened": lambda: (
        LOAD + "ctypes.CDLL(here + '/libcore.so')",
        {"libcore.so": provider("libcore.so", "provided"), "plugins/a.so": needing("libcore.so")},
        "yes",
        True,
    ),
    "a sibling that is opened first": lambda: (
        LOAD + "ctypes.CDLL(here + '/libcore.so')\nfrom . import _C",
        {"libcore.so": provider("libcore.so", "provided"), "_C.so": needing("libcore.so", "_C")},
        "yes",
        True,
    ),
    "a sibling that is opened by a computed path": lambda: (
        "import glob\n" + LOAD + "ctypes.CDLL(glob.glob(here + '/lib*')[0])\nfrom . import _C",
        {"libcore.so": provider("libcore.so", "provided"), "_C.so": needing("libcore.so", "_C")},
        "yes",
        True,
    ),
    "a backend that native code opens, and gives its symbols": lambda: (
        GOOD,
        good()
        | {
            "libshared.so": library(defining("host")),
            "libcuda_backend.so": library(CUDA_CODE + calling("host")),
        },
        "yes",
        True,
    ),
    "device code only in a plugin": lambda: (
        "import torch\nfrom . import _C",
        {
            "_C.so": needing("libcudart.so.13", "_C"),
            "libvideo.so": needing("libavutil.so.59", source=CUDA_CODE),
        },
        "unproven",
        True,
    ),
    "on a condition": lambda: (
        GOOD + "import os\nif os.environ.get('X'):\n from . import _bad",
        good() | bad(),
        "unproven",
        True,
    ),
    "hidden, and for another Torch": lambda: (
        "import torch\n" + GOOD + "try:\n from . import _ops\nexcept ImportError: pass",
        good() | {"_ops.so": lacks_torch_symbol("_ops")},
        "unproven",
        True,
    ),
    "one of several toolkits": lambda: (
        "import torch\n" + LOAD + "ctypes.CDLL(f'{here}/libk{torch.version.cuda[:2]}.so')",
        {f"libk{major}.so": needing(f"libcudart.so.{major}") for major in (11, 12, 13)},
        "yes",
        True,
    ),
    "no build for this toolkit, beside one for the CPU": lambda: (
        "import torch",
        {"libk_cpu.so": plain(), "libk_cuda12.so": needing("libcudart.so.12")},
        "no",
        True,
    ),
    "a part for another toolkit, and none for this one": lambda: (
        GOOD,
        good()
        | {
            "_rng.so": extension("_rng", CUDA_CODE),
            "_blas.so": needing("libcublas.so.12", "_blas"),
        },
        "unproven",
        True,
    ),
    "a build for each Python": lambda: (
        "from . import _C",
        {
            f"_C.{OTHER_PYTHON}.so": needing("libpython3.8.so", "_C"),
            "_C" + sysconfig.get_config_var("EXT_SUFFIX"): extension("_C"),
        },
        "yes",
        True,
    ),
    "only for another Python": lambda: (
        "from . import _C",
        {f"_C.{OTHER_PYTHON}.so": extension("_C")},
        "no",
        False,
    ),
    "named for another Python, but opened by its path": lambda: (
        LOAD + "import glob\nfor path in glob.glob(here + '/*.so'): ctypes.CDLL(path)",
        {f"_C.{OTHER_PYTHON}.so": extension("_C")},
        "yes",
        True,
    ),
    "beside other systems' libraries and a linker script": lambda: (
        GOOD,
        good() | {"arm.so": foreign_library("aarch64"), "a.dylib": "x", "l.so": "INPUT(l.so.1)"},
        "yes",
        True,
    ),
    "with Torch's libraries, but without importing Torch": lambda: (
        "from . import _C",
        {"_C.so": needing("libcudart.so.13", "_C")},
        "unproven",
        False,
    ),
    "with Torch's libraries": lambda: (
        "import torch\nfrom . import _C",
        {"_C.so": needing("libcudart.so.13", "_C")},
        "yes",
        True,
    ),
    "truncated": lambda: ("from . import _C", {"_C.so": extension("_C")[:200]}, "no", False),
    "truncated, and not seen to be used": lambda: (
        GOOD,
        good() | {"libx.so": plain()[:200]},
        "unproven",
        True,
    ),
}


@pytest.fixture
def venv(environments):
    return add_cuda_torch(environments.empty())


@pytest.mark.parametrize("case", CASES)
def test_a_package_is_judged_by_what_its_import_reaches(khub, venv, case):
    code, libraries, verdict, imports = CASES[case]()
    install(venv, package("p", code, libraries), importing("healthy", extension("_C")))

    found = scan(khub, venv.path, *H100)

    assert verdicts(found) == {"p": verdict, "healthy": "yes"}, found["p"]
    assert bool(found["p"]["reasons"]) == (verdict != "yes")
    assert (venv.try_run("import p").returncode == 0) == imports


def test_the_output_has_a_line_for_each_problem_and_one_for_the_rest(khub, venv):
    pinned = {"version": "0.25.0", "requires": ["torch (==2.10.0)"]}
    install(
        venv,
        importing("fine", extension("_C")),
        importing("old_cuda", needing("libcudart.so.12", "_C"), requires=["torch"]),
        importing("Old_Torch", lacks_torch_symbol("_C"), **pinned),
        distribution("pure", {"pure.py": ""}),
    )

    lines = khub("scan", *H100, env=venv.variables, status=3).out.splitlines()
    verbose = khub("scan", "-v", "--python", venv.path, *H100, status=3).out.splitlines()

    assert len(lines) == 3
    assert lines[0].split()[:3] == ["no", "old-cuda", "1.0"]
    assert "built for CUDA 12, but Torch has 13" in lines[0]
    assert "built for Torch 2.10, but the environment has 2.13" in lines[1]
    assert "`c10::stable(int)`" in lines[1]
    assert lines[1].endswith("install a build of it for Torch 2.13 with CUDA 13.0")
    assert lines[2] == "3 packages with native code, for nvidia/h100 (sm_90): 1 yes, 2 no"
    assert verbose[0].split() == ["yes", "fine", "1.0"]


def test_a_failure_that_does_not_matter_shows_only_among_the_libraries(khub, venv):
    install(venv, package("p", GOOD, good() | bad()))

    libraries = scan(khub, venv.path, *H100)["p"]["libraries"]

    assert [(each["path"], each["verdict"]) for each in libraries] == [
        ("p/_bad.so", "no"),
        ("p/_good.so", "yes"),
    ]
    assert "libmpi.so.40" in libraries[0]["reasons"][0]


def test_a_package_that_links_but_pins_another_torch_is_unproven_only_with_its_cxx_abi(khub, venv):
    write_files(
        venv.site, {"torch/lib/libc10.so": provider("libc10.so", "provided", "_ZN3c106stableEi")}
    )
    pinned = {"requires": ["torch==2.10.*"]}
    install(
        venv,
        importing("cxx", lacks_torch_symbol("_C"), **pinned),
        importing("stable", needing("libc10.so", "_C"), **pinned),
    )

    assert verdicts(scan(khub, venv.path, *H100)) == {"cxx": "unproven", "stable": "yes"}


@pytest.mark.parametrize(
    ("target", "verdict", "words"),
    [
        ("nvidia/h100", "yes", ""),
        ("nvidia/h100,driver=13.0", "yes", ""),
        ("nvidia/t4", "no", "no code for sm_75"),
        ("nvidia/h100,driver=12.8", "no", "needs a driver for CUDA 13.0"),
        ("amd/mi300x", "no", "is for cuda, not rocm"),
        ("nvidia/gh200", "no", "is built for x86_64, not aarch64"),
        ("nvidia/h100,glibc=2.17", "no", "needs glibc 2.30"),
    ],
)
def test_device_code_is_judged_for_the_target(khub, venv, target, verdict, words):
    links = (provider("libcudart.so.13", "provided"), provider("libcuda.so.1", "cuInit"))
    module = extension("_C", CUDA_CODE + calling("provided", "cuInit", "gettid"), links=links)
    install(venv, importing("p", module, requires=["torch"]))

    found = scan(khub, venv.path, "--target", target)["p"]

    assert found["verdict"] == verdict, found
    assert words in " ".join(found["reasons"])


@pytest.mark.parametrize(
    ("module", "numpy", "verdict"),
    [("core", "2.1.0", "unproven"), ("core", "1.26.4", "yes"), ("_core", "2.1.0", "yes")],
)
def test_a_build_for_numpy_1_is_unproven_beside_numpy_2(khub, venv, module, numpy, verdict):
    texts = [f"numpy.{module}._multiarray_umath", "module compiled against ABI version 0x%x"]
    source = f"const char* texts[] = {{{json.dumps(texts)[1:-1]}}};"
    install(
        venv.add_package("numpy", numpy),
        importing("p", extension("_C", source), requires=["numpy"]),
    )

    assert verdicts(scan(khub, venv.path, *CPU)) == {"p": verdict}


def test_a_described_driver_has_only_a_drivers_symbols(khub, venv):
    install(venv, importing("p", needing("libcuda.so.1", "_C")))

    assert "`provided`" in scan(khub, venv.path, *H100)["p"]["reasons"][0]


def test_one_library_with_code_for_the_gpu_is_enough_unless_another_is_sure_to_load(khub, venv):
    hip = {
        f"lib{arch}.so": hip_library((f"--offload-arch={arch}",)) for arch in ("gfx942", "gfx90a")
    }
    runtime = defining("__hipRegisterFatBinary", "__hipUnregisterFatBinary", "hipLaunchKernel")
    runtime += defining("__hipRegisterFunction", "__hipPopCallConfiguration")
    write_files(venv.path, {"libhip.so": library(runtime)})
    install(
        venv,
        package("either", "", hip),
        package("wrong", LOAD + "ctypes.CDLL(here + '/libgfx90a.so')", hip),
    )
    env = {"LD_PRELOAD": venv.path / "libhip.so"}

    assert verdicts(scan(khub, venv.path, "--target", "amd/mi300x", env=env)) == {
        "either": "yes",
        "wrong": "unproven",
    }
    found = scan(khub, venv.path, "--target", "rocm,arch=gfx1100", env=env)
    assert verdicts(found) == {"either": "no", "wrong": "no"}


def test_this_machine_is_probed(khub, venv, hardware):
    install(venv, importing("p", extension("_C", CUDA_CODE)), importing("q", extension("_C")))

    def on(machine):
        return verdicts(scan(khub, venv.path, env=machine))

    assert on(hardware.nvidia(["8.0"])) == {"p": "yes", "q": "yes"}
    assert on(hardware.nvidia(["7.5"])) == {"p": "no", "q": "yes"}
    assert on(hardware.none()) == {"p": "unproven", "q": "yes"}
    assert "--target" in khub("scan", venv.path, env=hardware.none()).out


def test_a_torch_without_the_library_that_it_opens_first_is_no(khub, environments):
    venv = environments.with_torch(cuda="13.0")
    first = "torch/lib/libtorch_global_deps.so"
    install(venv, distribution("torch", {first: provider("libtorch_global_deps.so")}, "2.13.0"))
    khub("scan", venv.path, "--target", "nvidia/h100")
    (venv.site / first).unlink()
    done = khub("scan", venv.path, "--target", "nvidia/h100", status=3)
    assert f"`{first}` is missing" in done.out


def test_a_torch_that_does_not_load_takes_with_it_only_those_that_need_it(khub, environments):
    venv = environments.with_torch(cuda="13.0")
    files = {
        "torch/_C.so": needing("libcudnn.so.9", "_C"),
        "torch/lib/libc10.so": provider("libc10.so", "provided"),
    }
    install(
        venv,
        distribution("torch", files, "2.13.0"),
        importing("vision", needing("libc10.so", "_C")),
        importing("other", extension("_C")),
    )

    found = scan(khub, venv.path, *H100)

    assert verdicts(found) == {"torch": "no", "vision": "no", "other": "yes"}
    assert "libcudnn.so.9" in found["torch"]["reasons"][0]
    assert found["vision"]["fix"] == "repair Torch first"


@pytest.mark.parametrize(
    ("version", "toolkits", "variable", "verdict"),
    [
        ("0.51.0", [128, 130], None, "yes"),
        ("0.51.0", [128, 132], None, "yes"),
        ("0.48.0", [128, 132], None, "no"),
        ("0.48.0", [128, 132], "132", "yes"),
        ("0.51.0", [126, 128], None, "no"),
        ("0.51.0", [128, 130], "128", "no"),
    ],
)
def test_the_catalog_says_which_library_bitsandbytes_takes(
    khub, venv, version, toolkits, variable, verdict
):
    libraries = {
        f"libbitsandbytes_cuda{n}.so": needing(f"libcudart.so.{n // 10}") for n in toolkits
    }
    libraries["libbitsandbytes_cpu.so"] = plain()
    install(venv, package("bitsandbytes", "", libraries, version=version, requires=["torch"]))

    found = scan(khub, venv.path, *H100, env={"BNB_CUDA_VERSION": variable})

    assert verdicts(found) == {"bitsandbytes": verdict}


@pytest.mark.parametrize(
    ("habits", "verdict"),
    [({"optional": ["p/_b*"]}, "yes"), ({"loads": ["p/*"]}, "no"), ({}, "unproven")],
)
def test_a_catalog_file_can_settle_what_the_code_leaves_open(khub, venv, habits, verdict):
    install(venv, package("p", *CASES["on a condition"]()[:2]))
    assert verdicts(scan(khub, venv.path, *H100)) == {"p": "unproven"}
    (khub.cwd / "c.json").write_text(json.dumps({"distributions": {"p": habits}}))

    assert verdicts(scan(khub, venv.path, *H100, "--catalog", "c.json")) == {"p": verdict}


def test_libraries_are_found_without_a_record_and_in_a_namespace(khub, venv, tmp_path):
    broken = {"__init__.py": GOOD + "from . import _bad", **good(), **bad()}
    write_files(tmp_path / "checkout" / "edited", broken)
    write_files(venv.site / "egg", broken)
    editable = {
        "edited.pth": f"{tmp_path}/checkout\n",
        "edited-1.0.dist-info/direct_url.json": '{"dir_info": {"editable": true}}',
    }
    install(
        venv,
        distribution("edited", editable),
        {"my_egg-2.0.egg-info/top_level.txt": "egg\n"},
        distribution("inner", {f"space/inner/{path}": data for path, data in broken.items()}),
        distribution("bare", good() | bad()),
    )

    assert verdicts(scan(khub, venv.path, *CPU)) == dict.fromkeys(
        ["edited", "my-egg", "inner", "bare"], "no"
    )


def test_too_many_failing_libraries_are_not_weighed(khub, venv):
    install(venv, package("p", GOOD, good() | {f"lib{number}.so": "" for number in range(1001)}))

    found = scan(khub, venv.path, *CPU)["p"]

    assert found["reasons"] == ["1001 of its libraries fail, too many to weigh"]


def test_a_library_that_is_gone_fails_the_import(khub, venv):
    install(venv, package("p", GOOD + "from . import _C", good() | {"_C.so": extension("_C")}))
    (venv.site / "p/_C.so").unlink()

    assert scan(khub, venv.path, *CPU)["p"]["reasons"] == ["`p/_C.so` is missing"]


def test_a_conda_package_needs_no_distribution(khub, tmp_path):
    prefix, name = tmp_path / "conda", "python{}.{}".format(*sys.version_info)
    module = f"lib/{name}/site-packages/p/_C.so"
    files = {
        f"lib/{name}/os.py": "",
        module: needing("libmine.so.1", "_C", flags=("-Wl,-rpath,$ORIGIN/../../..",)),
        "conda-meta/py-p-1.5-h1_0.json": json.dumps({"files": [module]}),
        "bin/placeholder": "",
    }
    write_files(prefix, files)
    shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python")

    found = scan(khub, prefix, *CPU)
    assert (found["py-p"]["verdict"], found["py-p"]["version"]) == ("no", "1.5")
    write_files(prefix, {"lib/libmine.so.1": provider("libmine.so.1", "provided")})
    assert verdicts(scan(khub, prefix, *CPU)) == {"py-p": "yes"}


def test_the_real_test_environment_has_no_failure(khub):
    found = verdicts(scan(khub, "--python", sys.executable, *CPU))

    assert found["torch"] == found["numpy"] == "yes"
    assert "no" not in found.values()


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_a_kernel_is_judged_too(khub, environments, tmp_path, mode):
    venv = environments.with_torch()
    write_files(venv.site, {"torch/lib/libc10.so": provider("libc10.so", "provided", "f__cxx11")})
    files = {"__init__.py": "from . import _C\n", "_C.abi3.so": needing("libc10.so", "_C")}
    write_files(tmp_path / "gelu/build" / CPU_BUILD, build_files("gelu", CPU_BUILD, files=files))
    khub("install", tmp_path / "gelu", "--python", venv.path, "--link-mode", mode)
    assert verdicts(scan(khub, venv.path, *CPU)) == {"khub-kernel-gelu": "yes"}

    venv.add_torch("2.14.0")

    reasons = scan(khub, venv.path, *CPU)["khub-kernel-gelu"]["reasons"]
    assert "built for Torch 2.13, not 2.14" in reasons
    assert any("`provided`" in reason for reason in reasons)


def traced(khub, *arguments):
    """The programs that a scan starts, and what it printed."""
    log = khub.home / "strace.log"
    done = khub.run(
        "strace", "-f", "-e", "trace=execve", "-o", log, KHUB, "scan", *arguments, status=None
    )
    return [line for line in log.read_text().splitlines()[1:] if "execve(" in line], done.out


def test_python_starts_only_for_a_failing_library_and_only_once(khub, venv):
    install(venv, importing("healthy", extension("_C")))
    assert traced(khub, venv.path, *H100)[0] == []

    trap = f"open({str(khub.cwd / 'ran')!r}, 'w')"
    install(
        venv, package("p", f"{trap}\n{GOOD}", good() | bad()), {"trap.pth": f"import os; {trap}\n"}
    )
    before = {path: path.lstat().st_mtime_ns for path in venv.path.rglob("*")}
    started, first = traced(khub, venv.path, *H100)

    assert len(started) == 1
    assert traced(khub, venv.path, *H100) == ([], first)
    assert not (khub.cwd / "ran").exists()
    assert before == {path: path.lstat().st_mtime_ns for path in venv.path.rglob("*")}


def test_a_kept_answer_gives_way_to_every_change(khub, venv, tmp_path):
    install(venv, package("p", GOOD, good() | bad()))

    def verdict(**env):
        return scan(khub, venv.path, *H100, env=env)["p"]["verdict"]

    assert verdict() == "yes"
    (venv.site / "p/__init__.py").write_text(GOOD + "from . import _bad")
    assert verdict() == "no"
    (tmp_path / "mpi").mkdir()
    assert verdict(LD_LIBRARY_PATH=tmp_path / "mpi") == "no"
    (tmp_path / "mpi/libmpi.so.40").write_bytes(provider("libmpi.so.40", "provided"))
    assert verdict(LD_LIBRARY_PATH=tmp_path / "mpi") == "yes"
    assert verdict() == "no"
    (venv.site / "p/_bad.so").write_bytes(extension("_bad"))
    assert verdict() == "yes"
    for memo in (khub.home / ".cache/khub").glob("scanned-*/*"):
        memo.write_bytes(memo.read_bytes()[:100])
    assert verdict() == "yes"


def test_a_name_cannot_drive_the_terminal(khub, venv):
    install(venv, package("p", "", {"\x1b[2J.so": needing("lib\x1b]0;x\x07.so")}))

    out = khub("scan", venv.path, *H100, status=3).out

    assert "[2J" in out
    assert not {"\x1b", "\x07"} & set(out)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("absent", "cannot read"),
        ("app:1", "docker save app:1"),
        (".", "not an environment"),
        ("x.txt", "archive"),
    ],
)
def test_what_cannot_be_scanned_is_a_usage_error(khub, path, words):
    (khub.cwd / "x.txt").write_text("text " * 200)

    assert words in khub("scan", path, *CPU, status=2).err
