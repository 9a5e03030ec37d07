"""`khub build` with the real C++ compiler. The kernels here include no framework's C++ headers,
which would take most of the time."""

import ctypes
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.examples import copy_example

GENERAL = """\
[general]
name = "tiny"
version = 2
edition = {edition}
license = "MIT"
backends = {backends}
{general}
"""
CPU_TABLE = '[kernel.cpu]\nbackend = "cpu"\ndepends = {depends}\nsrc = ["a.cpp"]\n'
TVM_FFI = "[tvm-ffi]\nsrc = []\n"


def write_kernel(folder, tables, files=None, backends=("cpu",), edition=5, general=""):
    package = "tvm-ffi-ext" if "[tvm-ffi]" in tables else "torch-ext"
    head = GENERAL.format(backends=json.dumps(backends), edition=edition, general=general)
    contents = {
        "build.toml": head + tables,
        f"{package}/tiny/__init__.py": "from ._ops import ops\n",
        "a.cpp": 'extern "C" int a() { return 1; }\n',
        **(files or {}),
    }
    for path, text in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def call(build, symbol, result=ctypes.c_int):
    (library,) = Path(build["path"]).glob("*.so")
    function = getattr(ctypes.CDLL(str(library)), symbol)
    function.restype = result
    return function()


def metadata_of(build):
    return json.loads(Path(build["path"], "metadata.json").read_text())


@pytest.fixture
def khub(khub):
    khub.env["KHUB_PYTHON"] = sys.executable
    return khub


def build_one(khub, *arguments, **options):
    (build,) = khub.json("build", *arguments, **options)["builds"]
    return build


def test_kernels_loads_both_examples(khub, environments, tvm_ffi_example, torch_example):
    assert tvm_ffi_example.build.name.startswith("tvm-ffi01-cpu-")
    assert torch_example.build.name.startswith("torch-stable-abi210-cpu-")
    code = "import kernels, pathlib\n"
    for example in (tvm_ffi_example, torch_example):
        report = khub.json("check", example.folder)
        assert report["variants"] == [example.build.name]
        assert {problem["rule"] for problem in report["problems"]} <= {"manylinux"}
        path = f"pathlib.Path({str(example.folder)!r})"
        code += f"kernel = kernels.get_local_kernel({path}, backend='cpu')\n{example.check}"
    environments.real("kernels", "torch", "apache-tvm-ffi", "numpy").run(code)


def test_only_what_changed_is_compiled_again(khub):
    tables = '[tvm-ffi]\nsrc = ["id.cpp", "b.c"]\n' + CPU_TABLE.format(depends=[])
    files = {
        "a.cpp": '#include "a.h"\nextern "C" int a() { return A; }\n',
        "a.h": "#define A 1\n",
        "b.c": "int b(void) { int class = 5; return class; }\n",
        "id.cpp": "#define Q(x) #x\n#define S(x) Q(x)\n"
        'extern "C" const char* id() { return S(TVM_FFI_EXTENSION_NAME); }\n',
    }
    folder = write_kernel(khub.cwd, tables, files)
    first = build_one(khub)
    assert (first["compiled"], call(first, "a"), call(first, "b")) == (3, 1, 5)
    commands = json.loads((folder / "build/compile_commands.json").read_text())
    assert sorted(entry["file"] for entry in commands) == ["a.cpp", "b.c", "id.cpp"]

    stamp = Path(first["path"], "metadata.json").stat().st_mtime_ns
    assert build_one(khub) == {**first, "compiled": 0, "changed": False}
    assert Path(first["path"], "metadata.json").stat().st_mtime_ns == stamp

    (folder / "a.h").write_text("#define A 2\n")
    second = build_one(khub)
    assert (second["compiled"], call(second, "a")) == (2, 2)
    assert first["id"] != second["id"] == call(second, "id", ctypes.c_char_p).decode()

    (folder / "a.h").write_text("#error broken on purpose\n")
    assert "broken on purpose" in khub("build", "-q", status=1).err
    assert metadata_of(second)["id"] == second["id"]


AWKWARD_TABLES = """
[tvm-ffi]
src = ["-b.cpp"]
cxx-flags = ["-DWHO=7"]

[kernel."a table"]
backend = "{backend}"
depends = ["cutlass_3_9"]
include = ["my $include"]
{flags} = ['-DTEXT="a  $HOME `b`; c"']
src = ["a $dir/x: $y.{extension}"]
"""
AWKWARD_SOURCE = """
#include <library.h>
#include <own.h>
#include "beside.h"
#ifdef WHO
#error another table's flag
#endif
extern "C" const char* text() { return TEXT LIBRARY OWN BESIDE; }
"""


def build_awkward_kernel(khub, backend, flags, extension, *arguments):
    files = {
        f"a $dir/x: $y.{extension}": AWKWARD_SOURCE,
        "a $dir/beside.h": '#define BESIDE "3"\n',
        "my $include/own.h": '#define OWN "2"\n',
        "-b.cpp": 'extern "C" int who() { return WHO; }\n',
        "../lib $rary/include/library.h": '#define LIBRARY "1"\n',
    }
    tables = AWKWARD_TABLES.format(backend=backend, flags=flags, extension=extension)
    folder = write_kernel(khub.cwd / 'it\'s $a | "b"', tables, files, backends=[backend])
    arguments = (folder, "--dep", "cutlass_3_9=lib $rary", *arguments)
    build = build_one(khub, *arguments)
    assert call(build, "text", ctypes.c_char_p) == b"a  $HOME `b`; c123"
    assert call(build, "who") == 7
    assert build_one(khub, *arguments)["compiled"] == 0
    (folder / "a $dir/beside.h").write_text('#define BESIDE "4"\n')
    assert call(build_one(khub, *arguments), "text", ctypes.c_char_p).endswith(b"124")


def test_spaces_and_dollars_arrive_as_written(khub):
    build_awkward_kernel(khub, "cpu", "cxx-flags", "cpp")


@pytest.mark.parametrize(
    ("tables", "arguments", "env", "status", "words"),
    [
        (TVM_FFI, [], {"CXX": "no-such-c++"}, 1, "CXX names `no-such-c++`"),
        (TVM_FFI, [], {"PATH": "/nowhere"}, 1, "no C++ compiler"),
        (TVM_FFI, ["--backend", "cuda"], {"CUDACXX": "/no/nvcc"}, 1, "CUDACXX names `/no/nvcc`"),
        (TVM_FFI, ["--backend", "metal"], {}, 1, "the `metal` backend cannot compile"),
        (TVM_FFI, ["--backend", "rocm"], {}, 2, "has no `rocm` backend"),
        (TVM_FFI, ["--target", "cpu,machine=riscv64"], {}, 2, "does not cross-compile"),
        (TVM_FFI, ["--offline"], {}, 4, "the cache lacks `cutlass_3_9`"),
        (TVM_FFI, ["--dep", "cutlas_3_9=."], {}, 2, "did you mean `cutlass_3_9`?"),
        (TVM_FFI, ["--dep", "cutlass_3_9=absent"], {}, 2, "is not a folder"),
        ('[tvm-ffi]\nsrc = ["gone.cpp"]\n', [], {}, 2, "`gone.cpp` does not exist"),
        ('[torch]\nmaxver = "2.1"\n', [], {}, 1, "needs Torch up to 2.1"),
        ('[torch]\nstable-abi = "9.0"\n', [], {}, 1, "needs Torch 9.0 or newer"),
        ("[torch]\n", ["--target", "cpu,torch=2.1"], {}, 2, "the target names torch 2.1"),
    ],
)
def test_what_is_missing_is_named_before_compiling(khub, tables, arguments, env, status, words):
    tables += CPU_TABLE.format(depends=["cutlass_3_9"])
    folder = write_kernel(khub.cwd, tables, backends=["cpu", "cuda", "metal"])
    assert words in khub("build", *arguments, env=env, status=status).err
    assert not (folder / ".khub-build").exists() and not (folder / "build").exists()


def test_install_builds_a_folder_and_follows_its_edits(khub, environments):
    folder = write_kernel(khub.cwd, TVM_FFI + CPU_TABLE.format(depends=[]))
    venv = environments.real("apache-tvm-ffi")
    for answer in (1, 2):
        (folder / "tvm-ffi-ext/tiny/__init__.py").write_text(f"answer = {answer}\n")
        result = khub("install", ".", "--build", "--backend", "cpu", "--python", venv.path, "-q")
        assert "Compiling" not in result.err
        assert venv.run("import tiny; print(tiny.answer)") == str(answer)


def test_a_missing_framework_comes_with_its_install_command(khub, environments):
    write_kernel(khub.cwd, TVM_FFI + CPU_TABLE.format(depends=[]))
    result = khub("build", "--backend", "cpu", "--python", environments.empty().path, status=1)
    assert "install" in result.err and "apache-tvm-ffi" in result.err


def test_a_pure_kernel_gets_a_build_for_each_backend(khub):
    tables = """
[general.cuda]
python-depends = ["nvidia-cutlass-dsl"]
[torch-noarch]
pyext = ["json"]
cuda-capabilities = ["9.0"]
"""
    names = ["configs/h100.json", "notes.txt", "types.pyi", "__pycache__/a.py"]
    files = {f"torch-ext/tiny/{name}": "" for name in names}
    files["khub.toml"] = '[package]\nrequires = { type = "Kind", value = "cuda" }\n'
    folder = write_kernel(khub.cwd, tables, files, backends=["cann", "cpu", "cuda"])
    cann, cpu, cuda = khub.json("build")["builds"]
    assert [cann["variant"], cpu["variant"]] == ["torch-cann", "torch-cpu"]
    assert metadata_of(cpu)["python-depends"] == []
    metadata = metadata_of(cuda)
    assert metadata["backend"] == {"type": "cuda", "archs": ["9.0"]}
    assert (metadata["version"], metadata["python-depends"]) == (2, ["nvidia-cutlass-dsl"])
    assert metadata["khub"]["requires"]["type"] == "Kind"
    expected = ["__init__.py", "_ops.py", "configs/h100.json", "tiny/__init__.py", "types.pyi"]
    assert sorted(metadata["digest"]["files"]) == expected

    (folder / "torch-ext/tiny/types.pyi").unlink()
    build_one(khub, "--backend", "cuda")
    assert not Path(cuda["path"], "types.pyi").exists()
    assert Path(cpu["path"], "types.pyi").exists()


def test_kernels_loads_the_zip_layout(khub, environments):
    tables = TVM_FFI + '[kernel.cpu]\nlanguage = "cpp-cpu"\ndepends = []\nsrc = ["a.cpp"]\n'
    source = 'extern "C" int __tvm_ffi_nothing(void*, void*, int, void*) { return 0; }\n'
    write_kernel(khub.cwd, tables, {"a.cpp": source}, edition=6, general='build-layout = "zip"')
    build = build_one(khub)
    assert sorted(metadata_of(build)["digest"]["files"]) == [
        build["id"] + suffix for suffix in (".so", ".zip")
    ]
    assert build_one(khub)["changed"] is False
    code = f"""
import kernels, pathlib
print(kernels.get_local_kernel(pathlib.Path({str(khub.cwd)!r}), backend="cpu").ops.nothing())
"""
    assert environments.real("kernels", "apache-tvm-ffi").run(code) == "None"


@pytest.mark.full
def test_a_kernel_may_use_torchs_cxx_api(khub, environments):
    source = """
#include <torch/library.h>
#include "registration.h"
TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
    ops.def("twice(int x) -> int", [](int64_t x) { return 2 * x; });
}
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
    write_kernel(khub.cwd, '[torch]\nsrc = ["a.cpp"]\n', {"a.cpp": source})
    build = build_one(khub, "--backend", "cpu")
    assert "-cxx11-cpu-" in build["variant"]
    code = "import tiny; print(tiny.ops.twice(21))"
    assert environments.real("torch").run(code, {"PYTHONPATH": build["path"]}) == "42"


def gpu_tables(backend, key, *arch_lists):
    tables, files = TVM_FFI, {}
    for index, archs in enumerate(arch_lists):
        tables += f'[kernel.k{index}]\nbackend = "{backend}"\ndepends = []\nsrc = ["k{index}.cu"]\n'
        tables += f"{key} = {archs}\n" if archs else ""
        include = "#include <hip/hip_runtime.h>\n" if backend == "rocm" else ""
        files[f"k{index}.cu"] = f"{include}__global__ void k{index}(int* x) {{ *x = 1; }}\n"
    return tables, files


def archs_inside(khub, build):
    (library,) = Path(build["path"]).glob("*.so")
    return sorted(khub.json("inspect", library)["archs"])


def needs(program):
    missing = pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")
    return lambda test: pytest.mark.full(missing(test))


@needs("nvcc")
def test_cuda_archs_follow_the_manifest_and_the_target(khub):
    tables, files = gpu_tables("cuda", "cuda-capabilities", ["5.9", "8.0", "8.9+PTX"], ["9.0a"], [])
    tables += 'cuda-minver = "99.0"\n'
    write_kernel(khub.cwd, tables, files, backends=["cuda"])
    build = build_one(khub, "--backend", "cuda")
    assert build["archs"] == archs_inside(khub, build) == ["8.0", "8.9+PTX", "9.0a"]
    assert build["compiled"] == 2

    build = build_one(khub, "--target", "cuda,arch=sm_86")
    assert build["archs"] == archs_inside(khub, build) == ["8.0", "9.0a"]
    assert "no code for" in khub("build", "--target", "cuda,arch=sm_75", status=3).err
    too_old = ("--target", "cuda,arch=sm_80,cuda=11.0")
    assert "11.0" in khub("build", *too_old, status=1).err
    toolkit = re.sub(r".*-cu(\d\d)(\d)-.*", r"\1.\2", build["variant"])
    fitting = ("--target", f"cuda,arch=sm_89,cuda={toolkit}")
    assert "11.0" in khub("build", *fitting, *too_old, status=1).err
    assert "8.0" in build_one(khub, *fitting, "--target", "cuda,arch=sm_80")["archs"]


@needs("nvcc")
def test_a_torch_kernel_gets_kernel_builders_flags_and_the_same_bytes_in_any_folder(khub):
    source = (
        "namespace { template <class F> __global__ void apply(float* x, F f) { *x = f(*x); } }\n"
        "void start(float* x) { apply<<<1, 1>>>(x, [] __device__(float v) { return v + 1; }); }\n"
    )
    tables = '[torch]\n[kernel.k]\nbackend = "cuda"\ndepends = []\nsrc = ["k.cu"]\n'
    libraries = []
    for place in ("here", "some/where/else"):
        folder = write_kernel(khub.cwd / place, tables, {"k.cu": source}, backends=["cuda"])
        (library,) = Path(build_one(khub, folder, "--target", "nvidia/h100")["path"]).glob("*.so")
        libraries.append((library.name, library.read_bytes()))
    assert libraries[0] == libraries[1]


@needs("nvcc")
def test_install_builds_for_the_devices_that_are_here(khub, environments, hardware):
    write_kernel(khub.cwd, *gpu_tables("cuda", "cuda-capabilities", []), backends=["cpu", "cuda"])
    venv = environments.real("apache-tvm-ffi")
    driver = hardware.nvidia(["9.0", "8.6"], driver="14.0")
    (kernel,) = khub.json("install", ".", "--build", "--python", venv.path, env=driver)["kernels"]
    assert kernel["verdict"] == "yes"
    assert metadata_of(kernel)["backend"] == {"type": "cuda", "archs": ["8.6", "9.0"]}


@needs("nvcc")
def test_spaces_and_dollars_arrive_through_nvcc(khub):
    build_awkward_kernel(khub, "cuda", "cuda-flags", "cu", "--target", "nvidia/h100")


@needs("nvcc")
@pytest.mark.parametrize("name", ["hello-norm", "hello-silu"])
def test_the_examples_compile_for_cuda_without_a_gpu(khub, name):
    folder = copy_example(name, khub.cwd)
    build = build_one(khub, folder, "--target", "nvidia/h100", "--target", "cuda,arch=sm_80")
    assert build["archs"] == archs_inside(khub, build) == ["8.0", "9.0"]
    assert khub.json("check", folder)["variants"] == [build["variant"]]


@needs("hipcc")
def test_rocm_archs_follow_the_manifest_and_the_target(khub):
    tables, files = gpu_tables("rocm", "rocm-archs", ["gfx908", "gfx90a", "gfx99999"])
    write_kernel(khub.cwd, tables, files, backends=["rocm"])
    build = build_one(khub, "--backend", "rocm")
    assert "-rocm" in build["variant"]
    assert build["archs"] == archs_inside(khub, build) == ["gfx908", "gfx90a"]
    assert build_one(khub, "--target", "rocm,arch=gfx90a")["archs"] == ["gfx90a"]


@needs("hipcc")
def test_a_torch_kernels_cuda_sources_are_translated_for_rocm(khub):
    files = {
        "gpu/launch.cuh": "#include <cuda_runtime.h>\nusing Stream = cudaStream_t;\n",
        "gpu/k.cu": '#include "launch.cuh"\n__global__ void k() {}\n'
        "void launch(Stream stream) { k<<<1, 1, 0, stream>>>(); cudaGetLastError(); }\n",
    }
    tables = '[torch]\n[kernel.k]\nbackend = "rocm"\ndepends = []\nsrc = ["gpu/k.cu"]\n'
    write_kernel(khub.cwd, tables, files, backends=["rocm"])
    assert archs_inside(khub, build_one(khub, "--target", "rocm,arch=gfx90a")) == ["gfx90a"]
    assert build_one(khub, "--target", "rocm,arch=gfx90a")["compiled"] == 0


@needs("hipcc")
def test_spaces_and_dollars_arrive_through_hipcc(khub):
    build_awkward_kernel(khub, "rocm", "hip-flags", "hip", "--target", "rocm,arch=gfx90a")


def test_a_library_that_cannot_load_fails_its_build(khub):
    source = 'int forgotten();\nextern "C" int a() { return forgotten(); }\n'
    write_kernel(khub.cwd, "[torch]\nsrc = []\n" + CPU_TABLE.format(depends=[]), {"a.cpp": source})
    error = khub.json("build", status=3)["error"]
    assert "needs `forgotten()`" in error["message"] and "`src`" in error["hint"]
    assert "forgotten()" in khub("check", status=5).err
