"""`khub build --release` with a tiny toolchain that real pip, uv and git fetch from folders."""

import json
import platform
import shutil
import sys
from pathlib import Path

import pytest

from support.builds import write_files
from support.cli import ROOT, Khub
from support.examples import copy_example
from support.pinned_tools import (
    write_conda_channel,
    write_tiny_toolchains,
    write_wheel,
)
from support.tiny_release import MANIFEST, B, files_of, use_index, write_kernel

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="releases need x86-64")

OLDER, NEWER = (f"torch{version}-cxx11-cpu-x86_64-linux" for version in (298, 299))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The index, its entries, and a cache that pip has filled from it."""
    index = tmp_path_factory.mktemp("index")
    entries = write_tiny_toolchains(index)
    user = use_index(Khub(tmp_path_factory.mktemp("first")), index, entries)
    first = user("build", "--release", write_kernel(user.cwd))
    return {"index": index, "entries": entries, "user": user, "err": first.err}


@pytest.fixture
def khub(khub, tiny):
    shutil.copytree(tiny["user"].home / ".cache/khub", khub.home / ".cache/khub")
    return use_index(khub, tiny["index"], tiny["entries"])


def compiled(report):
    return {build["variant"]: build["compiled"] for build in report["builds"]}


def test_a_release_says_what_it_fetches_and_records_it(tiny):
    user = tiny["user"]
    assert " MiB into " in tiny["err"] and "[6/6] " in tiny["err"]
    assert "leaving out rocm" in tiny["err"]
    assert user.json("check", "--strict")["variants"] == [OLDER, NEWER]
    metadata = json.loads((user.cwd / "build" / NEWER / "metadata.json").read_text())
    tools = metadata["khub"]["toolchain"]["tools"]
    assert (tools["gcc"]["name"], tools["framework"]["version"]) == ("gcc-99.0", "2.99")


def test_another_folder_home_installer_and_environment_give_the_same_bytes(tiny, tmp_path):
    other = use_index(Khub(tmp_path / "it's $another place"), tiny["index"], tiny["entries"])
    write_files(other.home, {"headers/value.txt": "#error", "uv.toml": "no-index = true\n"})
    variables = {
        "PATH": f"{other.env['PATH']}:{Path(sys.executable).parent}",
        "UV_CONFIG_FILE": other.home / "uv.toml",
        "UV_FIND_LINKS": tiny["index"],
        "PIP_FIND_LINKS": None,
        "CXX": "false",
        "CXXFLAGS": "-O0",
        "CPATH": other.home / "headers",
        "LD_RUN_PATH": "/opt/lib",
    }
    other("build", "--release", write_kernel(other.cwd), env=variables)
    assert files_of(other.cwd) == files_of(tiny["user"].cwd)


def test_one_failure_keeps_the_others_and_the_next_run_resumes_offline(khub):
    write_kernel(
        khub.cwd,
        {"my dir/b.cpp": "#include <torch/library.h>\n#ifndef NEWER\n#error too old\n#endif\n"},
    )
    failed = khub("build", "--release", "--offline", "-j1", "--json", status=1)
    assert "1 of 2 variants failed" in failed.err and "#error too old" in failed.err
    assert [each["variant"] for each in failed.json["failures"]] == [OLDER]
    assert [path.name for path in (khub.cwd / "build").iterdir()] == [NEWER]

    write_kernel(khub.cwd)
    assert compiled(khub.json("build", "--release", "--offline")) == {OLDER: 2, NEWER: 1}
    again = khub.json("build", "--release")["builds"]
    assert [(build["compiled"], build["changed"]) for build in again] == [(0, False)] * 2
    (khub.cwd / "value.txt").write_text("#define VALUE 2\n")
    assert compiled(khub.json("build", "--release", "--variant", "*299*")) == {NEWER: 1}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("void forgotten();\nvoid call() { forgotten(); }\n", "it needs `forgotten()`"),
        ('const char* path() { return "FOLDER/data"; }\n', "it holds a path below"),
        ("#include <pthread.h>\nint end() { return pthread_join(0, 0); }\n", "beyond manylinux"),
    ],
    ids=["undefined", "path", "glibc"],
)
def test_a_library_that_others_could_not_use_is_not_written(khub, source, words):
    write_kernel(khub.cwd, {"my dir/b.cpp": source.replace("FOLDER", str(khub.cwd))})
    assert words in khub("build", "--release", "--variant", NEWER, status=5).err
    assert not (khub.cwd / "build").exists()


def test_verify_rebuilds_a_published_release(khub, tiny, plain_hub):
    publisher = tiny["user"].cwd
    khub.use_hub(plain_hub.url, plain_hub.token)("publish", publisher)
    write_kernel(khub.cwd)
    verify = ("build", "--release", "--trust", "--verify")
    assert [each["same"] for each in khub.json(*verify, "acme/tiny")["builds"]] == [True, True]
    assert not (khub.cwd / "build").exists()

    forged = Path(shutil.copytree(publisher / "build", khub.home / "forged"))
    measured = json.loads((forged / OLDER / "metadata.json").read_text())
    measured.setdefault("khub", {})["without-machine-code"] = ["9.0"]
    (forged / OLDER / "metadata.json").write_text(json.dumps(measured))
    (library,) = (forged / NEWER).glob("*.so")
    library.write_bytes(library.read_bytes() + b"\0")
    run = khub(*verify, forged, status=5)
    assert f"{OLDER} is the same" in run.out and f"`{library.name}` differs" in run.err

    metadata = forged / OLDER / "metadata.json"
    metadata.write_text(metadata.read_text().replace("gcc-99.0", "gcc-98.0"))
    assert "`gcc-98.0` that the catalog does not pin" in khub(*verify, forged, status=1).err

    (khub.cwd / "my dir/b.cpp").write_text(B.replace("2;", "3;"))
    run = khub(*verify, "acme/tiny", "--target", "cpu,torch=2.99", status=5)
    assert "the sources or the flags differ" in run.err and OLDER not in run.out


def test_gc_frees_the_toolchains_and_what_is_missing_is_named(khub, environments):
    write_kernel(khub.cwd)
    assert khub.json("cache", "gc", "--keep-toolchains")["toolchains"] == []
    assert "gcc-99.0" in khub.json("cache", "gc", "--dry-run")["toolchains"]
    assert khub.json("build", "--release", "--dry-run")["download_bytes"] == 0
    assert khub.json("cache", "gc")["bytes_freed"] > 1 << 20
    assert khub.json("build", "--release", "--dry-run")["download_bytes"] > 1 << 20

    assert "`gcc-99.0`" in khub("build", "--release", "--offline", status=4).err
    bare = {"PATH": "/nowhere", "KHUB_PYTHON": environments.empty().python}
    assert "needs `pip` or `uv`" in khub("build", "--release", env=bare, status=1).err
    empty = {"PIP_FIND_LINKS": khub.home}
    assert "cannot get `tiny_torch-" in khub("build", "--release", env=empty, status=4).err
    write_wheel(khub.home, "tiny_torch", "2.98", {"torch/include/torch/library.h": "// other"})
    assert "is not the file that" in khub("build", "--release", env=empty, status=5).err
    assert khub.json("cache", "gc")["bytes_freed"] == 0
    assert not (khub.cwd / "build").exists()


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_a_conda_package_comes_from_the_users_mirror_and_is_checked(khub, tiny):
    channel = khub.home / "mirror/conda-forge"
    pin = write_conda_channel(channel, "tiny-python", {"include/Python.h": "#define MIRRORED\n"})
    (khub.home / ".condarc").write_text(f"channel_alias: file://{channel.parent}\n")
    write_kernel(khub.cwd, {"my dir/b.cpp": "#include <Python.h>\nMIRRORED\n"})

    def release(file, status):
        entry = {"tool": "python", "version": "100", "root": "include", "conda": [file]}
        use_index(khub, tiny["index"], {**tiny["entries"], "python-100": entry})
        return khub("build", "--release", "--variant", NEWER, status=status).err

    assert "tiny-python" in release({**pin, "file": pin["file"].replace("1.0", "2.0")}, 4)
    assert "is not the file that" in release({**pin, "sha256": "0" * 64}, 5)
    release(pin, 0)


def commit_library(khub, folder, minor):
    header = f"#define MATH_MAJOR 3\n#define MATH_MINOR {minor}\n#define MATH_PATCH 0\n"
    write_files(folder, {"include/math/version.h": header, "tools/util/include/util.h": ""})
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        khub.run(*git, *words)
    return khub.run(*git, "rev-parse", "HEAD").out.strip()


def test_a_library_in_depends_comes_by_its_commit_from_a_mirror(khub, tiny):
    mirror = khub.home / "mirror"
    pinned = commit_library(khub, mirror, 8)
    shutil.copytree(mirror, khub.home / "same")
    commit_library(khub, mirror, 9)
    entry = {"tool": "cutlass_9_9", "version": "3.8.0", "version_header": "math/version.h"}
    entry |= {"keep": ["include/*", "tools/util/include/*"]}
    entry |= {"git": {"url": "http://127.0.0.1:1/math", "commit": pinned}}
    use_index(khub, tiny["index"], {**tiny["entries"], "cutlass_9_9": entry})
    source = "#include <math/version.h>\n#include <util.h>\nstatic_assert(MATH_MINOR == 8);\n"
    write_kernel(khub.cwd, {"my dir/b.cpp": source}, depends=["cutlass_9_9"])
    release = ("build", "--release", "--variant", NEWER)

    assert f"cannot get commit {pinned[:12]}" in khub(*release, status=4).err
    khub.run("git", "config", "--global", f"url.file://{mirror}.insteadOf", entry["git"]["url"])
    khub(*release)
    (same,) = khub.json(*release, "--dep", f"cutlass_9_9={khub.home}/same")["builds"]
    assert not same["changed"]
    other = ("--dep", f"cutlass_9_9={mirror}")
    assert "holds 3.9.0" in khub(*release, *other, status=2).err

    manifest = MANIFEST.format(depends=["cutlass_9_9"]).replace('minver = "2.98"', "")
    write_files(khub.cwd, {"build.toml": manifest, "a.cpp": ""})
    khub("build", "--backend", "cpu", "--offline")
    write_files(khub.cwd, {"my dir/b.cpp": ""})
    assert "warning: `cutlass_9_9` stands for" in khub("build", "--backend", "cpu", *other).err


def test_a_dry_run_needs_no_tool_and_writes_nothing(tmp_path):
    user = Khub(tmp_path)
    user.env["PATH"] = "/nowhere"
    folder = copy_example("hello-silu", user.cwd)
    before = sorted(tmp_path.rglob("*"))

    def listed(*arguments):
        report = user.json("build", "--release", "--dry-run", folder, *arguments)
        return [build["variant"].removeprefix("torch-stable-abi210-") for build in report["builds"]]

    assert {"cpu-aarch64-linux", "cpu-x86_64-linux", "cu132-aarch64-linux"} < set(listed())
    assert listed("--target", "nvidia/h100,cuda=13.2,machine=x86_64") == ["cu132-x86_64-linux"]
    assert listed("--backend", "cpu", "--variant", "*aarch64*") == ["cpu-aarch64-linux"]
    user("build", "--release", "--dry-run", folder, "--variant", "*riscv*", status=3)
    user("build", "--release", "--dry-run", folder, "--target", "cuda,cuda=11.8", status=3)
    user("build", "--dry-run", folder, status=2)
    assert sorted(tmp_path.rglob("*")) == before
    assert "`micromamba` or `conda`" in user("build", "--release", folder, status=1).err


def test_a_kernel_without_compiled_code_is_released_with_no_tools(tmp_path):
    user = Khub(tmp_path)
    folder = copy_example("hello-relu", user.cwd)
    assert "torch-cpu" in compiled(user.json("build", "--release", "--offline", folder))
    user("build", "--release", folder, "--verify", folder / "build")


def test_the_preset_has_the_versions_of_the_portable_build(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from pin_toolchains import PRESET, wanted

    preset = json.loads(PRESET.read_text())["toolchains"]
    assert list(preset) == [name for name, _, _ in wanted()]
    for name, entry, find in wanted():
        files = [*preset[name].pop("conda", []), *filter(None, [preset[name].pop("wheel", None)])]
        assert preset[name] == entry
        for spec in getattr(find, "args", ()):
            if "=" in spec:
                assert any(file["file"].startswith(spec.replace("=", "-")) for file in files), spec
