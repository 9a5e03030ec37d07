import io
import json
import zipfile

import pytest

from support import binaries
from support.binaries import CHECK_FAIL, calling, defining, library, provider, with_fatbin
from support.builds import MACHINE, build_files, write_files

CPU = f"torch213-cxx11-cpu-{MACHINE}-linux"
CUDA = f"torch213-cxx11-cu130-{MACHINE}-linux"
OLD_ABI = f"torch26-cxx98-cpu-{MACHINE}-linux"
STABLE = f"torch-stable-abi29-cpu-{MACHINE}-linux"
TVM_FFI = f"tvm-ffi01-cpu-{MACHINE}-linux"
OTHER_MACHINE = "aarch64" if MACHINE == "x86_64" else "x86_64"
SCHEMA = "twice(Tensor! out, Tensor input) -> ()"
MANIFEST = """
[general]
name = "twice"
version = {version}
license = "Apache-2.0"
edition = 5
backends = ["cpu", "cuda", "rocm", "metal"]
[general.hub]
repo-id = "acme/twice"
[general.cuda]
minver = "12.6"
[torch]
src = []
maxver = "2.13"
"""


class Project:
    def __init__(self, khub, folder, version=1):
        self.khub, self.folder, self.version = khub, folder, version
        manifest = MANIFEST.format(version=version)
        write_files(folder, {"build.toml": manifest, "torch-ext/twice/__init__.py": ""})

    def add(self, variant, content=None, files=None, name="twice", **options):
        files = {"_k.abi3.so": content, **(files or {})}
        options = {"version": self.version, "files": files, **options}
        write_files(self.folder / "build" / variant, build_files(name, variant, **options))
        return self

    def declare(self, **operations):
        lines = [f"{name} = {json.dumps(schema)}" for name, schema in operations.items()]
        write_files(self.folder, {"khub.toml": "\n".join(["[package.operations]", *lines])})
        return self

    def check(self, *options, status=0):
        return self.khub.json("check", self.folder, *options, status=status)["problems"]

    def publish(self, *options, status=0):
        return self.khub("publish", self.folder, *options, status=status).err


@pytest.fixture
def project(khub, plain_hub, tmp_path_factory):
    khub.use_hub(plain_hub.url, plain_hub.token)
    return lambda version=1: Project(khub, tmp_path_factory.mktemp("project"), version)


def cuda_library(major=13, fatbin="zstd"):
    links = (provider(f"libcudart.so.{major}", "cudaMalloc"), provider("libcuda.so.1"))
    return library(with_fatbin(fatbin) + calling("cudaMalloc"), links=links)


def with_schema(schema):
    return library(f'const char* schema = "{schema}";')


def said(problems, severity):
    return {
        (problem["variant"], problem["rule"]): problem["message"]
        for problem in problems
        if problem["severity"] == severity
    }


def test_honest_builds_pass_even_when_strict(project):
    links = (provider("libc10.so"), provider("libtorch_cpu.so"), provider("libgomp.so.1"))
    torch = library(calling(CHECK_FAIL["cxx11"], "PyModule_Create2", "getpid"), links=links)
    source = project().add(CPU, torch).add(STABLE, library(calling("aoti_torch_get_dim")))
    source.add(CUDA, cuda_library(), archs=["8.0", "9.0a", "10.0f", "12.0", "12.0+PTX"])
    hip = binaries.hip_library(("--offload-arch=gfx90a",))
    source.add(f"torch213-cxx11-rocm72-{MACHINE}-linux", hip, archs=["gfx90a"])
    source.add("torch213-metal-aarch64-darwin", binaries.macho_library(defining("run"), "15.2"))
    source.add("torch-cpu")
    assert source.check("--strict") == []


def test_python_code_that_no_environment_imports_stops_a_release(project):
    source = project().add("torch-cpu", files={"__init__.py": "from .layers import Norm"})
    source.add("torch-cuda", files={"__init__.py": "def f(:"})
    source.add(CPU, library(), files={"__init__.py": None})
    source.add("torch-rocm", files={"__init__.py": "from twice.a import x", "a.py": "x = 1"})
    code = "import torch, triton, einops, packaging.version, json\ndef f():\n import scipy"
    metadata = {"python-depends": ["einops"]}
    source.add("torch-metal", files={"__init__.py": code}, metadata=metadata)
    problems = source.check(status=5)
    errors, warnings = said(problems, "error"), said(problems, "warning")
    assert errors.keys() == {(name, "imports") for name in ("torch-cpu", "torch-cuda", CPU)}
    assert "imports `.layers`, which the build lacks" in errors["torch-cpu", "imports"]
    assert "kernel's own name" in warnings["torch-rocm", "imports"]
    assert "imports `packaging`, which" in warnings["torch-metal", "python-depends"]


def test_without_a_python_the_gate_says_what_it_did_not_check(project, khub):
    source = project().add("torch-cpu", files={"__init__.py": "from . import gone"})
    (problem,) = khub.json("check", source.folder, env={"PATH": "/absent"})["problems"]
    assert problem["severity"] == "warning" and "no Python was found" in problem["message"]


def test_what_only_some_machines_load_is_a_warning(project):
    source = project().add(CPU, library(flags=("-Wl,-z,execstack",)))
    tls = "__thread int n; int* get(void) { return &n; }"
    source.add(STABLE, library(tls, flags=("-ftls-model=initial-exec",)))
    with open(source.folder / "build.toml", "a") as manifest:
        manifest.write('cxx-flags = ["-O3", "-march=native"]\n')
    warnings = said(source.check(), "warning")
    assert "executable stack" in warnings[CPU, "loader"]
    assert "static TLS" in warnings[STABLE, "loader"]
    assert "`-march=native`" in warnings[CPU, "cpu"]


def test_every_false_label_is_reported_in_one_run_and_nothing_is_uploaded(project, plain_hub):
    foreign = f"torch213-cxx11-cpu-{OTHER_MACHINE}-linux"
    old_torch = f"torch212-cxx11-cpu-{MACHINE}-linux"
    too_new = f"torch214-cxx11-cu124-{MACHINE}-linux"
    source = project().add(foreign, library(), name="other", version=2)
    source.add(OLD_ABI, library(calling(CHECK_FAIL["cxx11"])))
    source.add(CPU, library(calling(CHECK_FAIL["cxx98"], "_PyObject_GetDictPtr")))
    source.add(STABLE, library(calling("_ZN2at5emptyEl")))
    source.add(CUDA, cuda_library(major=12), archs=["8.0", "9.0", "10.0f", "12.0+PTX"])
    source.add(old_torch, library(links=(provider("libpython3.12.so.1.0"),)))
    source.add(too_new, library()[:-9], metadata={"backend": {"type": "rocm"}})
    source.add("torch-xpu")
    write_files(source.folder / "build" / "torch-xpu", {"__init__.py": "edited = True"})

    errors = said(source.check(status=5), "error")
    expected = {
        (foreign, "machine"): f"says {OTHER_MACHINE} linux, but `_k.abi3.so` is for {MACHINE}",
        (foreign, "name"): "`other`",
        (foreign, "version"): "version 2",
        (OLD_ABI, "cxx-abi"): "c10::detail::torchCheckFail(char const*, char const*, unsigned "
        "int, std::__cxx11::basic_string<",
        (CPU, "cxx-abi"): "std::string const&",
        (CPU, "abi3"): "_PyObject_GetDictPtr",
        (STABLE, "torch-stable-abi"): "at::empty(long)",
        (CUDA, "toolkit"): "libcudart.so.12",
        (CUDA, "archs"): "declares 9.0 in `archs`, but its libraries hold 8.0, 9.0a",
        (old_torch, "libraries"): "libpython3.12",
        (too_new, "binary"): "`_k.abi3.so` is truncated or malformed",
        (too_new, "backend"): "`rocm`",
        (too_new, "bounds"): "Torch 2.14",
        ("torch-xpu", "backend"): "not among those of build.toml",
        ("torch-xpu", "digest"): "__init__.py",
    }
    assert errors.keys() == expected.keys()
    refusal = source.publish(status=5)
    for key, part in expected.items():
        assert part in errors[key] and errors[key] in refusal
    assert "cuda 12.4, but build.toml allows 12.6 or newer" in refusal
    assert not any(plain_hub.seen(route) for route in ("create", "preupload", "batch", "commit"))


@pytest.mark.parametrize(
    "variant, symbol, severity, message",
    [
        (STABLE, "aoti_torch_aten_full", "error", "stable ABI of Torch 2.10, not 2.9"),
        (CPU, "PyType_GetName", "warning", "abi3 of Python 3.11, not 3.9"),
        (f"torch-2.13-cpu-cpython-3.10-abi3-{MACHINE}-linux", "PyType_GetName", "error", "3.10"),
    ],
)
def test_a_stable_symbol_may_be_too_new(project, variant, symbol, severity, message):
    source = project().add(variant, library(calling(symbol)))
    [problem] = source.check(status=5 if severity == "error" else 0)
    assert problem["severity"] == severity
    assert message in problem["message"] and symbol in problem["message"]


def test_archs_are_compared_by_kind_of_code(project):
    content = cuda_library(fatbin="lz4")
    [error] = project().add(CUDA, content, archs=["7.5", "8.0", "9.0"]).check(status=5)
    assert "declares 7.5, 9.0 in" in error["message"]
    assert "hold 8.0, only PTX for 9.0" in error["message"]
    only_ptx, undeclared = project().add(CUDA, content, archs=["9.0+PTX"]).check()
    assert "only the PTX" in only_ptx["message"] and "code for 8.0" in undeclared["message"]
    [absent] = project().add(CUDA, library(), archs=["9.0"]).check()
    assert "no device code" in absent["message"]


def test_an_unportable_build_is_a_warning_and_its_floors_refuse_it_early(project, khub, plain_hub):
    libc = provider("libc.so.6", "pthread_join", version="GLIBC_2.34")
    links = (libc, provider("libodd.so.3"))
    content = library(calling("pthread_join"), links=links, flags=("-nostdlib",))
    source = project().add(CPU, content)
    warnings = said(source.check(), "warning")
    assert "GLIBC_2.34 for `pthread_join` (the limit is GLIBC_2.28)" in warnings[CPU, "manylinux"]
    assert "libodd.so.3" in warnings[CPU, "libraries"]
    assert said(source.check("--strict", status=5), "error") == warnings
    source.publish("--strict", status=5)

    assert "manylinux_2_28" in source.publish()
    metadata = json.loads(plain_hub.repo("acme/twice").files("v1")[f"build/{CPU}/metadata.json"])
    assert metadata["khub"]["floors"] == {"glibc": "2.34"}
    target = "cpu,torch=2.13,glibc=2.28"
    before = len(plain_hub.downloads())
    refusal = khub("install", "acme/twice", "--trust", "--target", target, status=3).err
    assert "2.34" in refusal and "2.28" in refusal
    assert f"build/{CPU}/_k.abi3.so" not in plain_hub.downloads()[before:]


def test_a_recorded_floor_that_is_too_low_is_a_false_label(project):
    metadata = {"khub": {"floors": {"glibc": "2.17"}}}
    libc = provider("libc.so.6", "gettid", version="GLIBC_2.30")
    content = library(calling("gettid"), links=(libc,), flags=("-nostdlib",))
    source = project().add(CPU, content, metadata=metadata)
    assert "needs 2.30" in said(source.check(status=5), "error")[CPU, "floors"]


def test_a_build_for_any_machine_may_not_load_a_library(project):
    files = {"__init__.py": "from . import _k\n"}
    problems = project().add("torch-cpu", library(), files).check(status=5)
    assert "any machine" in said(problems, "error")["torch-cpu", "machine"]


def test_declared_operations_must_exist_as_declared(project):
    source = project().add(CPU, with_schema("twice(Tensor !out,Tensor input)->()"))
    source.add(OLD_ABI, with_schema("twice")).add(STABLE, with_schema("acme::twice"))
    source.add(TVM_FFI, library(defining("__tvm_ffi_twice")))
    source.add("torch-cpu", files={"__init__.py": "def twice(out, input): ..."})
    assert source.declare(twice=SCHEMA).check() == []

    errors = said(source.declare(thrice="thrice(Tensor x) -> Tensor").check(status=5), "error")
    assert {variant for variant, _ in errors} == {CPU, OLD_ABI, STABLE, TVM_FFI, "torch-cpu"}
    assert "`thrice`, but does not have it; it has `twice`" in errors[TVM_FFI, "operations"]

    errors = said(source.declare(twice="twice(Tensor x) -> Tensor").check(status=5), "error")
    assert list(errors) == [(CPU, "operations")]


def test_an_operation_may_be_stored_as_the_end_of_a_longer_one(project):
    source = project().add(CPU, with_schema(f"add_{SCHEMA}")).add(STABLE, with_schema("add_twice"))
    assert source.declare(twice=SCHEMA).check() == []

    errors = said(source.declare(twice="twice(Tensor x) -> Tensor").check(status=5), "error")
    assert list(errors) == [(CPU, "operations")]


def test_a_signature_changes_only_with_the_major(project):
    changed = "twice(Tensor input) -> Tensor"
    project().add(CPU, with_schema(SCHEMA)).declare(twice=SCHEMA).publish()
    refusal = project().add(CPU, with_schema(changed)).declare(twice=changed).publish(status=5)
    assert f"`{SCHEMA}` changes to `{changed}`" in refusal and "version 2" in refusal
    assert "no longer declared" in project().add(CPU, with_schema(changed)).publish(status=5)
    project(2).add(CPU, with_schema(changed)).declare(twice=changed).publish()


def with_api(source, names, *variants):
    for variant in variants:
        source.add(variant, files={"__init__.py": f"__all__ = {names}\nraise SystemExit('ran')\n"})
    return source


def test_the_public_api_shrinks_never_and_grows_only_everywhere(project, plain_hub):
    both = ("torch-cpu", "torch-cuda")
    with_api(project(), ["a", "b"], *both).publish()
    before = plain_hub.repo("acme/twice").files("v1")

    refusal = with_api(project(), ["a"], *both).publish(status=5)
    assert refusal.count("`__all__` loses `b`") == 1 and "new major" in refusal
    assert "loses `b`" in with_api(project(), ["a"], "torch-rocm").publish(status=5)
    refusal = with_api(project(), ["a", "b", "c"], "torch-cpu").publish(status=5)
    assert "gains `c`" in refusal and "torch-cuda" in refusal
    assert plain_hub.repo("acme/twice").files("v1") == before

    with_api(project(), ["b", "a"], "torch-cpu").publish("--strict")
    with_api(project(), ["a", "b", "c"], *both).publish("--strict")
    with_api(project(2), ["z"], *both).publish("--strict")
    assert "not compared" in with_api(project(2), "dir()", *both).publish()


def test_the_api_of_a_zipped_build_is_compared_too(project):
    def zipped(names):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("données/__init__.py", "__all__ = ['other']")
            archive.writestr("__init__.py", f"__all__ = {names}")
        files = {"__init__.py": None, "_twice_1.zip": content.getvalue()}
        metadata = {"id": "_twice_1", "build-layout": "zip"}
        return project().add("torch-cpu", files=files, metadata=metadata)

    zipped(["a", "b"]).publish()
    zipped(["b", "a"]).publish("--strict")
    assert "loses `b`" in zipped(["a"]).publish(status=5)


def test_version_zero_promises_no_api(project):
    with_api(project(0), ["a", "b"], "torch-cpu").publish()
    with_api(project(0), ["c"], "torch-cpu").publish("--strict")


def test_a_dropped_platform_is_a_warning_that_lists_it(project):
    foreign = f"torch212-cxx11-cpu-{OTHER_MACHINE}-linux"
    first = project().add(foreign, binaries.foreign_library(OTHER_MACHINE))
    first.add(f"torch212-cxx11-cpu-{MACHINE}-linux", library()).add("torch-cuda").publish()

    second = project(2).add(CPU, library())
    second.publish("--strict", status=5)
    dropped = [line for line in second.publish().splitlines() if "drops" in line]
    assert len(dropped) == 2
    assert f"cpu on {OTHER_MACHINE}-linux" in dropped[0] and "cuda on any machine" in dropped[1]
    assert "drops" not in project(2).add("torch-cpu").add("torch-cuda").publish()


FORGOTTEN = "_Z9forgottenv"


@pytest.mark.parametrize("symbol, shown", [(FORGOTTEN, "forgotten()"), ("forgotten", "forgotten")])
@pytest.mark.parametrize("torch", [{}, {"cuda": "13.0"}], ids=["cpu", "cuda"])
def test_an_undefined_symbol_stops_a_release(project, environments, torch, symbol, shown):
    python = ("--python", environments.with_torch("2.13.0", **torch).path)
    source = project().add(CPU, library(calling(symbol))).add(STABLE, library(calling(symbol)))
    errors = said(source.check(*python, status=5), "error")
    assert errors.keys() == {(CPU, "links"), (STABLE, "links")}
    assert f"needs `{shown}`" in errors[CPU, "links"]
    assert shown in source.publish(*python, status=5)


def test_links_are_checked_without_the_vendors_libraries(project, environments):
    python = ("--python", environments.with_torch("2.13.0", cuda="13.0").path)
    links = (provider("libcudart.so.13", "cudaMalloc"), provider("libcuda.so.1", "cuInit"))
    sound = library(calling("cudaMalloc", "cuInit"), links=links)
    assert project().add(CUDA, sound).check("--strict", *python) == []
    broken = library(calling("cudaMalloc", "cuInit", FORGOTTEN), links=links)
    errors = said(project().add(CUDA, broken).check(*python, status=5), "error")
    assert "forgotten()" in errors[CUDA, "links"]


def test_a_library_must_find_the_one_beside_it(project, environments):
    python = ("--python", environments.with_torch("2.13.0").path)
    helper = provider("libhelper.so", "help")
    files = {"libhelper.so": helper}
    lost = project().add(CPU, library(calling("help"), links=(helper,)), files)
    assert "libhelper.so" in said(lost.check(*python, status=5), "error")[CPU, "links"]
    found = library(calling("help"), links=(helper,), flags=("-Wl,-rpath,$ORIGIN",))
    assert project().add(CPU, found, files).check("--strict", *python) == []


def test_without_its_framework_a_builds_own_undefined_symbols_still_show(project, environments):
    python = ("--python", environments.with_torch("2.12.0").path)
    theirs = ("_ZN2at5emptyEl", "_Z16THPVariable_Wrapl", "_ZNSt9exceptionD2Ev", "_Znwm", "sgemm_")
    assert project().add(CPU, library(calling(*theirs))).check("--strict", *python) == []
    own = library(calling(*theirs, FORGOTTEN, "_ZN4acme4ropeEv"))
    message = said(project().add(CPU, own).check(*python), "warning")[CPU, "links"]
    assert "`forgotten()`" in message and "`acme::rope()`" in message and "at::" not in message


@pytest.mark.parametrize(
    "flags, shown",
    [
        ("--disable-new-dtags,-rpath,/opt/gcc/lib", "`/opt/gcc/lib`"),
        ("--enable-new-dtags,-rpath,$ORIGIN:/opt/gcc/lib", "search `/opt/gcc/lib` first"),
        ("-rpath,lib", "`lib`"),
        ("-rpath,$ORIGIN:", "`.`"),
        ("-rpath,$ORIGIN/../torch/lib:${ORIGIN}", None),
    ],
)
def test_a_search_path_must_be_relative_to_the_library(project, flags, shown):
    source = project().add(CPU, library(flags=(f"-Wl,{flags}",)))
    errors = said(source.check("--strict", status=5 if shown else 0), "error")
    assert shown in errors[CPU, "rpath"] if shown else not errors


def test_a_search_path_is_found_in_a_mach_o_library(project):
    variant = "torch213-metal-aarch64-darwin"
    paths = ("-rpath", "@loader_path/lib", "-rpath", "/opt/homebrew/lib")
    source = project().add(variant, binaries.macho_library(defining("run"), "15.2", paths))
    assert "search `/opt/homebrew/lib` first" in said(source.check(), "warning")[variant, "rpath"]


def test_new_libstdcxx_symbols_do_not_hide_behind_torchs_exports(project):
    new, old = "_ZSt28__throw_bad_array_new_lengthv", "_ZSt17__throw_bad_allocv"
    links = (provider("libtorch_cpu.so", new, old),)
    assert project().add(CPU, library(calling(old), links=links)).check("--strict") == []
    problems = project().add(CPU, library(calling(new, old), links=links)).check()
    message = said(problems, "warning")[CPU, "manylinux"]
    assert "needs `std::__throw_bad_array_new_length()` of libstdc++ (GLIBCXX_3.4.29)" in message


@pytest.mark.parametrize(
    "variant, before, after, lost",
    [
        ("torch-cuda", ["8.0", "9.0"], ["9.0"], "lacks the 8.0 of"),
        ("torch-cuda", ["8.0"], ["8.6"], "(sm_80)"),
        ("torch-cuda", ["12.0+PTX"], ["12.0"], "lacks the 12.0+PTX of"),
        ("torch-cuda", ["6.0", "8.0"], ["8.0"], "lacks the 6.0 of"),
        ("torch-rocm", ["gfx90a", "gfx942"], ["gfx942"], "amd/mi210"),
        ("torch-cuda", ["8.0", "8.6", "9.0"], ["8.0", "9.0a", "10.0"], None),
        ("torch-rocm", ["gfx1101"], ["gfx11-generic"], None),
    ],
)
def test_a_release_narrows_only_on_request(project, plain_hub, variant, before, after, lost):
    project().add(variant, archs=before).publish()
    published = plain_hub.repo("acme/twice").files("v1")
    source = project().add(variant, archs=after)
    if lost:
        for options in ((), ("--dry-run",)):
            refusal = source.publish(*options, status=5)
            assert lost in refusal and "--allow-narrowing" in refusal
        assert plain_hub.repo("acme/twice").files("v1") == published
    source.publish("--strict", *(["--allow-narrowing"] if lost else []))
    assert plain_hub.repo("acme/twice").files("v1") != published


@pytest.mark.parametrize("version, options", [(0, ()), (1, ("--branch", "nightly"))])
def test_no_branch_narrows_silently(project, version, options):
    project(version).add(CUDA, cuda_library()).publish(*options)
    one_gpu = project(version).add(CUDA, cuda_library(), archs=["8.0"])
    one_gpu.publish(*options, status=5)
    one_gpu.publish(*options, "--allow-narrowing")


def test_a_narrower_sibling_or_major_is_a_warning(project):
    project().add(CUDA, cuda_library()).publish()
    sibling = CUDA.replace("torch213", "torch212")
    warning = project().add(sibling, cuda_library(), archs=["8.0"]).publish()
    assert f"of the published {CUDA} of version 1" in warning
    assert "of version 1" in project(2).add(CUDA, cuda_library(), archs=["8.0"]).publish()


def test_a_higher_floor_than_the_published_one_is_a_warning(project):
    def needing(version):
        links = (provider("libc.so.6", "pthread_join", version=f"GLIBC_{version}"),)
        content = library(calling("pthread_join"), links=links, flags=("-nostdlib",))
        return project().add(CPU, content)

    needing("2.17").publish()
    needing("2.28").publish("--strict")
    assert "glibc 2.34, and the build that it replaces only 2.28" in needing("2.34").publish()


@pytest.mark.parametrize("name", ["torch-cpu", "torch-scatter", "mlx-rmsnorm", "sdk"])
def test_a_project_that_is_named_like_a_variant_is_no_build(khub, plain_hub, tmp_path, name):
    khub.use_hub(plain_hub.url, plain_hub.token)
    kernels = tmp_path / "kernels"
    kernels.mkdir()
    khub("new", f"acme/{name}", "--framework", "python", cwd=kernels)
    write_files(kernels / name, {".env": "KEY=1", "torch-cuda/util/__init__.py": ""})
    assert khub.json("check", kernels / name)["variants"] == []
    for folder in (kernels / name, kernels):
        assert "no builds" in khub("publish", folder, "--repo-id", "acme/a", status=2).err

    khub("build", kernels / name)
    written = khub.json("publish", kernels / name)["written"]
    assert written and not any(".env" in path or "build.toml" in path for path in written)


@pytest.mark.parametrize(
    "name, files",
    [
        ("torch-cpu", {"pyproject.toml": "", "torch_cpu/__init__.py": ""}),
        ("torch-scatter", {"torch_scatter/__init__.py": ""}),
        ("torch-cuda", {"notes.txt": ""}),
    ],
)
def test_other_folders_with_such_names_are_no_builds(khub, tmp_path, name, files):
    write_files(tmp_path / name, files)
    assert "no builds" in khub("publish", tmp_path / name, "--repo-id", "acme/a", status=2).err


def test_private_files_are_not_published(project):
    files = {".env.local": "KEY=1", "vendor/.git/config": "", "env.py": ""}
    errors = said(project().add("torch-cpu", files=files).check(status=5), "error")
    assert "holds `.env.local`, `vendor/.git`, which" in errors["torch-cpu", "private"]
