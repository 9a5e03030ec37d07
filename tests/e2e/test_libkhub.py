"""libkhub as its users have it: installed, on the real libtvm_ffi.so."""

import json
import shutil
import subprocess

import pytest

from support.builds import write_files
from support.cli import BUILD, ROOT
from support.ffi import CPU_BUILD, CUDA_BUILD, LIBKHUB, RUNTIME, kernel_files

NOT_FOUND, NO_BUILD, INTEGRITY, LOAD = 3, 4, 5, 6
ALTERNATIVES = [("int", 10), ("float", 20)]
RIGHT = "64000 of 64000 numbers are right on cpu"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("libkhub")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="module")
def example(prefix):
    source = shutil.copytree(ROOT / "examples" / "c-api", prefix.with_name("example"))
    run("cmake", "-GNinja", "-S", source, "-B", source / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", source / "out")
    return source / "out" / "call_rms_norm"


@pytest.fixture
def user(khub, environments):
    khub.env.update(environments.real("apache-tvm-ffi").variables, KHUB_TARGET="cpu")
    return khub


@pytest.fixture
def published(user, plain_hub, tvm_ffi_example):
    user.use_hub(plain_hub.url, plain_hub.token)("publish", tvm_ffi_example.folder)
    return tvm_ffi_example.repo


def test_calls_through_the_public_headers(khub):
    guards = {"type": "And", "value": [{"type": "LaunchLimits"}, {"type": "WorkspaceCheck"}]}
    nothing = "nothing(Tensor! out, Tensor x, Tensor? w, float epsilon=1e-6) -> ()"
    kernels = {
        "plain": {**kernel_files(), **kernel_files(CUDA_BUILD)},
        "undeclared": kernel_files(),
        "declared": kernel_files(operations={"echo": "echo(float first,int[2] second=7)->Any[]"}),
        "guarded": kernel_files(requires=guards, operations={"nothing": nothing}),
    }
    for name, files in kernels.items():
        write_files(khub.cwd / name, files)
    program = BUILD / "tests" / "libkhub_user"
    khub.env.update(KHUB_TVM_FFI=RUNTIME, KHUB_TARGET="cpu")
    assert "Status: SUCCESS" in khub.run(program, "--test-case-exclude=*alternatives*").out

    forms = [{"format": f"echo({kind} first, int b={b}) -> Any[]"} for kind, b in ALTERNATIVES]
    catalog = {"operation_alternatives": [{"name": "echo", "alternatives": forms}]}
    khub.write_config('catalogs = ["site.json"]').with_name("site.json").write_text(
        json.dumps(catalog)
    )
    assert " 1 passed" in khub.run(program, "--test-case=*alternatives*").out


def test_the_library_exports_its_c_api_alone_and_has_no_network_code():
    symbols = [line.split()[-1] for line in run("nm", "-D", "--defined-only", LIBKHUB).splitlines()]
    assert "khub_call@@KHUB_1" in symbols
    assert [name for name in symbols if not name.lower().startswith("khub_")] == []
    assert "[libkhub.so.1]" in run("readelf", "-d", LIBKHUB)
    assert b"curl_easy" not in LIBKHUB.read_bytes()


def test_pkg_config_finds_both_headers(khub, prefix):
    khub.env["PKG_CONFIG_PATH"] = prefix / "lib" / "pkgconfig"
    source = """#include <khub/backend.h>
#include <khub/khub.h>
int main(void) { return !khub_version(); }"""
    flags = khub.run("pkg-config", "--cflags", "--libs", "khub", "khub-plugin").out.split()
    khub.run("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-xc", "-", *flags, stdin=source)
    khub.run("./a.out", env={"LD_LIBRARY_PATH": prefix / "lib"})


def test_the_example_calls_a_linked_kernel_on_the_probed_machine(user, example, tvm_ffi_example):
    assert "khub install" in user.run(example, status=NOT_FOUND).err
    user("install", tvm_ffi_example.folder, "--link-mode", "copy")
    shutil.rmtree(user.cache)
    out = user.run(example, env={"KHUB_TARGET": None}).out
    assert CPU_BUILD in out and RIGHT in out and "takes 4 arguments, not 3" in out
    user.run(example, status=NO_BUILD, env={"KHUB_TARGET": "nvidia/h100"})


def test_a_cached_kernel_needs_no_python_and_must_be_intact(user, example, published):
    (kernel,) = user.json("install", published, "--no-link", "--trust")["kernels"]
    bare = {"VIRTUAL_ENV": None, "KHUB_PYTHON": None, "PATH": user.cwd}
    write_files(user.cwd, {"python3": "#!/bin/sh\n: > started"}).joinpath("python3").chmod(0o755)
    assert "KHUB_TVM_FFI" in user.run(example, published, env=bare, status=LOAD).err
    bare["KHUB_TVM_FFI"] = RUNTIME
    assert RIGHT in user.run(example, published, env=bare).out
    assert not (user.cwd / "started").exists()
    user.run(example, f"{published}@2", env=bare, status=NOT_FOUND)

    config = user.write_config(f'[trust]\ndeny = [{{ kernels = "{published}" }}]')
    user.run(example, published, env=bare, status=INTEGRITY)
    config.unlink()
    (library,) = user.cache.glob(f"*/snapshots/{kernel['commit']}/build/*/*.so")
    library.chmod(0o644)
    library.write_bytes(library.read_bytes() + b"x")
    assert "was changed" in user.run(example, published, env=bare, status=INTEGRITY).err


def test_the_lock_decides_over_a_newer_installation(user, example, published, plain_hub):
    user("add", published, "--trust", "--no-link")
    plain_hub.add(published, kernel_files(version=2), branch="v2")
    user("install", f"{published}@2", "--trust", cwd=user.home)
    assert (
        "no operation `rms_norm`"
        in user.run(example, published, cwd=user.home, status=NOT_FOUND).err
    )
    assert RIGHT in user.run(example, published).out
    assert "khub.lock pins" in user.run(example, f"{published}@2", status=NOT_FOUND).err

    lock = user.cwd / "khub.lock"
    start = lock.read_text().index("sha256-") + len("sha256-")
    lock.write_text(lock.read_text()[:start] + "0" * 8 + lock.read_text()[start + 8 :])
    assert "not the build that the lock pins" in user.run(example, published, status=INTEGRITY).err
    shutil.rmtree(user.cache)
    assert "khub sync" in user.run(example, published, status=NOT_FOUND).err
