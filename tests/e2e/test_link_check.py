"""Each verdict of the link check is compared with what the real loader then does."""

import os

import pytest

from support.binaries import CHECK_FAIL, calling, defining, library, provider
from support.builds import MACHINE, build_files, release_files, write_files

VARIANT = f"torch213-cxx11-cpu-{MACHINE}-linux"
OLD_ABI = f"torch26-cxx98-cpu-{MACHINE}-linux"
TVM_FFI = f"tvm-ffi01-cpu-{MACHINE}-linux"
HERE = "import os\nhere = os.path.dirname(__file__)\n"
LOAD = HERE + "import torch\nops = torch.load_library(os.path.join(here, '_k.so'))\n"
TORCH_INIT = """
import ctypes, os
load_library = ctypes.CDLL
ctypes.CDLL(os.path.join(__path__[0], "lib", "libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
ctypes.CDLL(os.path.join(__path__[0], "_C.abi3.so"))
from .version import __version__
"""
BESIDE = ("-Wl,-rpath,$ORIGIN",)


def c10(abi="cxx11"):
    return provider("libc10.so", CHECK_FAIL[abi], "_ZN3c106stableEv")


def small_torch(environments, version="2.13.0", abi="cxx11", vendor=(), **fields):
    """Loads as Torch does: some libraries for all to see, then its own, and a vendor's from pip."""
    venv = environments.with_torch(version, cxx11_abi=None, **fields)
    rpath = ("-Wl,-rpath,$ORIGIN/lib:$ORIGIN/../nvidia/runtime/lib",)
    files = {
        "torch/__init__.py": TORCH_INIT,
        "torch/_C.abi3.so": library(links=(c10(abi), *dict(vendor).values()), flags=rpath),
        "torch/lib/libc10.so": c10(abi),
        "torch/lib/libtorch_global_deps.so": provider("libtorch_global_deps.so", "omp_threads"),
        **{f"nvidia/runtime/lib/{name}": content for name, content in vendor},
    }
    write_files(venv.site, files)
    return venv


@pytest.fixture
def install(khub, plain_hub, tmp_path):
    """Installs a build, and checks the verdict and whether Python can really import it."""
    khub.use_hub(plain_hub.url)

    def run(venv, files, verdict, loads=None, variant=VARIANT, env=None, options=(), refusal=3):
        files = {"__init__.py": LOAD, **files}
        write_files(tmp_path / "plain" / "kernel", build_files("kernel", variant, files=files))
        real = venv.try_run("import kernel", {"PYTHONPATH": tmp_path / "plain", **(env or {})})
        assert (real.returncode == 0) == (verdict != "no" if loads is None else loads), real.stderr

        plain_hub.add("acme/kernel", release_files("kernel", [variant], files=files))
        arguments = ["install", "acme/kernel", "--python", venv.path, "--json", *options]
        result = khub(*arguments, env=env, status=refusal if verdict == "no" else 0)
        if verdict == "no":
            assert not list(venv.site.glob("khub_kernel_*"))
        else:
            assert result.json["kernels"][0]["verdict"] == verdict, result.err
        return result.err + result.out

    return run


def test_all_that_python_and_torch_have_loaded_is_found(install, environments):
    source = calling("PyLong_FromLong", "omp_threads", CHECK_FAIL["cxx11"], "getpid")
    source += "__attribute__((weak)) int absent(void); void* optional = absent;"
    install(small_torch(environments), {"_k.so": library(source, links=(c10(),))}, "yes")


@pytest.mark.parametrize(
    "symbol, linked, message",
    [
        ("_ZN3c107removedEi", True, "`c10::removed(int)`, which libc10.so lacks"),
        (
            "_ZN3c106stableEi",
            True,
            "`c10::stable(int)`, which libc10.so lacks; it has `c10::stable()`",
        ),
        ("_ZN3c106stableEv", False, "which libc10.so has, but is not linked against"),
        ("PyFuture_New", True, "`PyFuture_New`, which this Python lacks"),
        ("_Z7run_mhaILi96EEvv", True, "`void run_mha<96>()`, which is in none of its libraries"),
    ],
)
def test_a_missing_symbol_is_named_with_its_library(install, environments, symbol, linked, message):
    kernel = library(calling(symbol), links=(c10(),) if linked else ())
    assert message in install(small_torch(environments), {"_k.so": kernel}, "no")


def test_a_cxx98_build_that_needs_the_new_abi_is_refused(install, environments):
    venv = small_torch(environments, "2.6.0", abi="cxx98")
    kernel = library(calling(CHECK_FAIL["cxx11"]), links=(c10("cxx11"),))
    said = install(venv, {"_k.so": kernel}, "no", variant=OLD_ABI)
    assert "c10::detail::torchCheckFail(" in said and "std::__cxx11::basic_string" in said
    assert "libc10.so lacks" in said


def test_a_cxx98_name_is_false_even_if_libstdcxx_has_the_symbol(install, environments):
    venv = small_torch(environments, "2.6.0", abi="cxx98")
    symbol = "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE4sizeEv"
    files = {"_k.so": library(calling(symbol), flags=("-lstdc++",))}
    said = install(venv, files, "no", loads=True, variant=OLD_ABI, refusal=5)
    assert "::size() const`, but the build's name says cxx98" in said


@pytest.mark.parametrize("symbol, verdict", [("_ZN3c106stableEv", "yes"), ("_ZN3c101xEv", "no")])
def test_a_nightly_torch_is_judged_by_its_symbols(install, environments, symbol, verdict):
    venv = small_torch(environments, "2.13.0.dev20260924")
    install(venv, {"_k.so": library(calling(symbol), links=(c10(),))}, verdict)


def test_the_libstdcxx_that_this_python_loads_counts_not_the_systems(install, environments):
    old = provider("libstdc++.so.6", "old", version="GLIBCXX_3.4.19")
    of_threads = "_ZNSt6thread6_StateD2Ev"
    files = {"_k.so": library(calling(of_threads), flags=("-lstdc++",))}
    said = install(small_torch(environments, vendor=[("libstdc++.so.6", old)]), files, "no")
    assert "needs GLIBCXX_3.4.22" in said and "ends at GLIBCXX_3.4.19" in said
    install(small_torch(environments), files, "yes")


def cuda_case(environments, hardware, major, extra_links=(), calls=()):
    runtime = [("libcudart.so.13", provider("libcudart.so.13", "cudaMalloc"))]
    links = (provider(f"libcudart.so.{major}", "cudaMalloc"), *extra_links)
    return {
        "venv": small_torch(environments, cuda="13.0", vendor=runtime),
        "files": {"_k.so": library(calling("cudaMalloc", *calls), links=links)},
        "variant": f"torch213-cxx11-cu130-{MACHINE}-linux",
        "env": hardware.none(),
    }


def test_an_absent_driver_is_no_fault(install, environments, hardware):
    driver = provider("libcuda.so.1", "cuInit")
    case = cuda_case(environments, hardware, 13, [driver], ["cuInit"])
    install(**case, verdict="unproven", loads=False)


def test_an_absent_driver_excuses_no_torch_symbol(install, environments, hardware):
    links = [provider("libcuda.so.1", "cuInit"), c10()]
    case = cuda_case(environments, hardware, 13, links, ["cuInit", "_ZN3c107removedEi"])
    said = install(**case, verdict="no")
    assert "c10::removed(int)" in said and "cuInit" not in said


def test_the_runtime_of_another_cuda_major_is_refused(khub, plain_hub, environments, hardware):
    case = cuda_case(environments, hardware, 12)
    plain_hub.add("acme/kernel", release_files("kernel", [case["variant"]], files=case["files"]))
    khub.use_hub(plain_hub.url)
    result = khub(
        "install", "acme/kernel", "--python", case["venv"].path, env=case["env"], status=5
    )
    assert "libcudart.so.12" in result.err


def test_a_library_is_found_through_the_variable(install, environments, tmp_path):
    extra = provider("libextra.so.2", "extra")
    folder = write_files(tmp_path / "opt", {"libextra.so.2": extra})
    venv, files = small_torch(environments), {"_k.so": library(calling("extra"), links=(extra,))}
    assert "needs libextra.so.2" in install(venv, files, "no")
    install(venv, files, "yes", env={"LD_LIBRARY_PATH": folder})


@pytest.mark.parametrize(
    "flags, preload, verdict",
    [(BESIDE, "", "yes"), ((), "", "no"), ((), "ctypes.CDLL(here + '/libown.so')\n", "unproven")],
)
def test_a_bundled_library_must_be_reachable(install, environments, flags, preload, verdict):
    own = provider("libown.so", "own")
    files = {"_k.so": library(calling("own"), links=(own,), flags=flags), "libown.so": own}
    files["__init__.py"] = HERE + "import ctypes\n" + preload + LOAD
    install(small_torch(environments), files, verdict)


def test_a_bundled_library_is_checked_too(install, environments):
    own = library(calling("nowhere") + defining("own"), soname="libown.so")
    files = {"_k.so": library(links=(own,), flags=BESIDE), "libown.so": own}
    assert "`libown.so` needs `nowhere`" in install(small_torch(environments), files, "no")


def test_a_library_that_the_import_does_not_load_refuses_nothing(install, environments):
    files = {"_k.so": library(), "_spare.so": library(calling("nowhere")), "data.so": "no library"}
    files["_k.cpython-36m-x86_64-linux-gnu.so"] = library(calling("PyOld"))
    install(small_torch(environments), files, "unproven")


def test_a_library_that_is_loaded_in_a_try_refuses_nothing(install, environments):
    source = HERE + "import torch\ntry:\n    torch.load_library(here + '/_k.so')\n"
    source += "except OSError:\n    pass\n"
    files = {"_k.so": library(calling("nowhere")), "__init__.py": source}
    install(small_torch(environments), files, "unproven")


@pytest.mark.parametrize(
    "content, cause",
    [(b"\x7fELF\x02\x01", "truncated or malformed"), (b"<html>", "not an ELF file")],
)
def test_a_damaged_library_is_refused(install, environments, content, cause):
    assert cause in install(small_torch(environments), {"_k.so": content}, "no")


@pytest.mark.parametrize(
    "source, verdict",
    [
        (calling("TVMFFIGetVersion"), "yes"),
        (calling("TVMFFIFuture"), "unproven"),
        ("extern int TVMFFIFutureTable; int* table = &TVMFFIFutureTable;", "no"),
    ],
)
def test_real_tvm_ffi_binds_calls_lazily(install, environments, source, verdict):
    load = HERE + "import tvm_ffi\nops = tvm_ffi.load_module(os.path.join(here, '_k.so'))\n"
    kernel = library(source, links=(provider("libtvm_ffi.so"),), flags=("-Wl,-z,lazy",))
    venv = environments.real("apache-tvm-ffi")
    install(venv, {"_k.so": kernel, "__init__.py": load}, verdict, variant=TVM_FFI)


def test_real_torch_gives_its_symbols(install, environments):
    venv = environments.real("torch")
    version = venv.run("from importlib.metadata import version; print(version('torch'))")
    variant = f"torch{''.join(version.split('.')[:2])}-cxx11-cpu-{MACHINE}-linux"
    links = (provider("libc10.so"), provider("libtorch_cpu.so"))
    kernel = library(calling(CHECK_FAIL["cxx11"], "aoti_torch_get_dim"), links=links)
    files = {"_k.so": kernel, "__init__.py": LOAD.replace("torch.load", "torch.ops.load")}
    install(venv, files, "yes", variant=variant, options=["--backend", "cpu"])


def test_the_next_candidate_is_tried_and_the_check_can_be_overridden(khub, plain_hub, environments):
    stable = f"torch-stable-abi210-cpu-{MACHINE}-linux"
    broken = {"__init__.py": LOAD, "_k.so": library(calling("aoti_torch_future"))}
    files = release_files("kernel", [stable], files=broken)
    files |= release_files("kernel", [VARIANT], files={"__init__.py": LOAD, "_k.so": library()})
    plain_hub.add("acme/kernel", files)
    khub.use_hub(plain_hub.url)

    venv = small_torch(environments)
    result = khub("install", "acme/kernel", "--python", venv.path, "--json")
    assert result.json["kernels"][0]["variant"] == VARIANT
    assert "aoti_torch_future" in result.err
    venv.run("import kernel")
    answer = khub.json("why", "acme/kernel", "--python", venv.path)
    assert answer["chosen"] == VARIANT
    assert "aoti_torch_future" in answer["variants"][1]["reasons"][0]

    venv = small_torch(environments)
    found = khub.json("install", "acme/kernel", "--python", venv.path, "--no-link-check")
    assert found["kernels"][0]["variant"] == stable


def test_the_check_is_repeated_only_after_a_change(khub, install, environments, tmp_path):
    venv = small_torch(environments)
    install(venv, {"_k.so": library(calling("_ZN3c106stableEv"), links=(c10(),))}, "yes")

    # Other bytes of the same size and time can only be noticed by reading them.
    path = venv.site / "torch/lib/libc10.so"
    before = path.stat()
    path.write_bytes(c10().replace(b"c106stable", b"c106staple"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    khub("install", "acme/kernel", "--python", venv.path)

    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))
    assert "c10::stable()" in khub("install", "acme/kernel", "--python", venv.path, status=3).err
