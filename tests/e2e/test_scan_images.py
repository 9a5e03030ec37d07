"""`khub scan` of root file systems and images, which are someone else's and may be hostile."""

import json
import os
import re
import shutil
import signal
import subprocess
import tarfile

import pytest

from support.binaries import calling, defining, library, provider
from support.builds import build_files, write_files
from support.cli import KHUB
from support.images import (
    ENV,
    FOLDER,
    SITE,
    SYSTEM_PYTHON,
    Link,
    below,
    config_of,
    docker_files,
    gzipped,
    oci_files,
    system_files,
    tar_of,
    venv_files,
    write_tree,
    zstd_compressed,
)
from support.native_packages import (
    CUDA_CODE,
    extension,
    importing,
    needing,
    package,
    scan,
    verdicts,
)
from support.projects import CPU_BUILD
from support.terminal import Terminal
from support.waiting import wait_until

H100 = ("--target", "nvidia/h100")
LIB = "usr/lib/x86_64-linux-gnu"


@pytest.fixture(autouse=True)
def scratch(khub, tmp_path):
    """A scan must leave nothing in the temporary folder."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    khub.env["TMPDIR"] = folder
    yield folder
    assert list(folder.iterdir()) == []


def mine():
    return provider("libmine.so.1", "provided")


def driver():
    return provider("libcuda.so.1", "cuInit")


def base(*packages):
    """A system with a venv, in which `p` needs libmine.so.1 unless `packages` are given."""
    files = {**system_files(), **venv_files()}
    for each in packages or [importing("p", needing("libmine.so.1", "_C"))]:
        files |= below(SITE, each)
    return files


def save(khub, *layers, **config):
    path = khub.cwd / "image.tar"
    path.write_bytes(tar_of(docker_files([tar_of(layer) for layer in layers], **config)))
    return path


def verdict_of(khub, *layers, **config):
    return verdicts(scan(khub, save(khub, *layers, **config), *H100)).get("p")


def as_file(folder, data):
    (folder / "image").write_bytes(data)
    return folder / "image"


FORMS = {
    "a folder": lambda to, files: write_tree(to / "root", files),
    "docker export": lambda to, files: as_file(to, gzipped(tar_of(files))),
    "docker save": lambda to, files: as_file(to, tar_of(docker_files([tar_of(files)]))),
    "docker save | gzip": lambda to, files: as_file(
        to, gzipped(tar_of(docker_files([tar_of(files)])))
    ),
    "an OCI folder": lambda to, files: write_tree(
        to / "oci", oci_files(([zstd_compressed(tar_of(files))], config_of()))
    ),
    "an OCI archive": lambda to, files: as_file(
        to, tar_of(oci_files(([gzipped(tar_of(files))], config_of())))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_is_judged_with_its_own_libraries(khub, form):
    files = base(
        importing("in_image", needing("libmine.so.1", "_C")),
        importing("on_host", extension("_C", links=(provider("libzstd.so.1"),))),
        importing("driver", extension("_C", CUDA_CODE + calling("cuInit"), links=(driver(),))),
        package(
            "plugin", "from . import _C", {"_C.so": extension("_C"), "x.so": needing("libx.so")}
        ),
    )
    files |= {f"{LIB}/libmine.so.1": Link("/opt/mine/any-name"), "opt/mine/any-name": mine()}

    found = scan(khub, FORMS[form](khub.cwd, files), *H100)

    assert verdicts(found) == {"in-image": "yes", "on-host": "no", "driver": "yes", "plugin": "yes"}
    assert found["on-host"]["environment"] == "/opt/venv"


def test_an_image_comes_through_a_pipe(khub):
    script = 'cat "$1" | "$0" scan - --target cpu'

    assert "libmine.so.1" in khub.run("sh", "-c", script, KHUB, save(khub, base()), status=3).out


def test_the_images_glibc_counts_and_paths_are_named_as_in_it(khub):
    newer = provider("libc.so.6", "newer", version="GLIBC_2.99")
    module = library(calling("newer"), links=(newer,), flags=("-nostdlib",))

    found = scan(khub, save(khub, base(package("p", "", {"libk.so": module}))), *H100)

    assert "needs GLIBC_2.99" in found["p"]["reasons"][0]
    assert ", /lib/x86_64-linux-gnu/libc.so.6, " in found["p"]["reasons"][0]


def test_the_images_variables_and_library_cache_count_and_not_the_hosts(khub, tmp_path):
    files = base() | {"opt/mine/libmine.so.1": mine()}
    root = write_tree(tmp_path / "root", files | {"etc/ld.so.conf": "/opt/mine\n"})
    khub.env["LD_LIBRARY_PATH"] = f"/opt/mine:{root}/opt/mine"

    assert verdict_of(khub, files) == "no"
    assert verdict_of(khub, files, env=[*ENV, "LD_LIBRARY_PATH=/absent:/opt/mine"]) == "yes"
    subprocess.run(["/sbin/ldconfig", "-r", root], check=True)
    assert (
        verdict_of(khub, files, {"etc/ld.so.cache": (root / "etc/ld.so.cache").read_bytes()})
        == "yes"
    )


def test_the_variables_choose_the_environment_and_else_all_count(khub):
    other = venv_files("app/.venv") | below(
        SITE.replace("opt/venv", "app/.venv"), importing("q", extension("_C"))
    )

    def names(env, *options):
        return set(scan(khub, save(khub, base(), other, env=env), *H100, *options))

    assert names(ENV) == {"p"}
    assert names([*ENV, "VIRTUAL_ENV=/app/.venv"]) == {"q"}
    assert names(ENV, "--python", "/app/.venv") == {"q"}
    assert names(["PATH=/usr/bin"]) == {"p", "q"}


def test_a_standard_library_of_bytecode_will_do(khub):
    library = f"usr/lib/{SYSTEM_PYTHON.name}"

    assert verdict_of(khub, base(), {f"{library}/.wh.os.py": "", f"{library}/os.pyc": ""}) == "no"


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_a_kernel_in_an_image_is_judged(khub, environments, tmp_path, mode):
    venv = environments.with_torch()
    files = {"__init__.py": "from . import _C\n", "_C.abi3.so": needing("libmine.so.1", "_C")}
    write_files(tmp_path / "gelu/build" / CPU_BUILD, build_files("gelu", CPU_BUILD, files=files))
    khub(
        "install", tmp_path / "gelu", "--python", venv.path, "--link-mode", mode, "--no-link-check"
    )
    with tarfile.open(tmp_path / "layer.tar", "w") as layer:
        layer.add(venv.site.parent, os.path.dirname(SITE.rstrip("/")))
        layer.add(khub.cache)
    shutil.rmtree(khub.cache)

    def judged(extra):
        layers = [tar_of(base({}) | extra), (tmp_path / "layer.tar").read_bytes()]
        image = as_file(khub.cwd, tar_of(docker_files(layers)))
        return verdicts(scan(khub, image, "--target", "cpu"))

    assert judged({}) == {"khub-kernel-gelu": "no"}
    assert judged({f"{LIB}/libmine.so.1": mine()}) == {"khub-kernel-gelu": "yes"}


def test_an_image_without_a_working_python_says_so(khub):
    assert "no Python environment" in khub("scan", save(khub, {"etc/x": ""}), *H100).err
    assert "lost its interpreter" in khub("scan", save(khub, venv_files()), *H100, status=3).err


@pytest.mark.parametrize(
    ("upper", "verdict"),
    [
        ({}, "yes"),
        ({"opt/mine/.wh.libmine.so.1": ""}, "no"),
        ({"opt/.wh.mine": ""}, "no"),
        ({"opt/mine/.wh..wh..opq": ""}, "no"),
        ({"opt/mine/libmine.so.1": "lib", "opt/mine/.wh..wh..opq": ""}, "yes"),
        ({"opt/mine/libmine.so.1": "lib", "opt/mine/.wh.libmine.so.1": ""}, "yes"),
        ({"opt/mine": FOLDER}, "yes"),
        ({"opt/mine": "a file"}, "no"),
        ({"opt/mine/libmine.so.1": Link("opt/spare/copy", is_hard=True)}, "yes"),
        ({"alias/.wh.libmine.so.1": ""}, "no"),
        ({"alias": FOLDER, "alias/.wh..wh..opq": ""}, "yes"),
        ({"opt/mine/.wh..": "", "opt/mine/.wh...": "", "opt/mine/.wh.": ""}, "yes"),
        ({f"{SITE}/.wh.p-1.0.dist-info": ""}, None),
    ],
    ids=str,
)
def test_layers_apply_in_order(khub, upper, verdict):
    lower = {"opt/mine/libmine.so.1": mine(), "opt/spare/copy": mine(), "alias": Link("/opt/mine")}
    upper = {path: mine() if content == "lib" else content for path, content in upper.items()}

    assert (
        verdict_of(khub, base(), lower, upper, env=[*ENV, "LD_LIBRARY_PATH=/opt/mine"]) == verdict
    )


def test_another_cpus_image_is_link_checked(khub):
    def arm(source, soname=None, links=()):
        flags = ("-target", "aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld")
        return library(source, soname=soname, links=links, flags=flags, compiler="clang-19")

    libc = arm(defining("puts"), "libc.so.6")
    files = {
        f"usr/bin/{SYSTEM_PYTHON.name}": arm(defining("Py_Initialize"), links=(libc,)),
        "usr/bin/python3": Link(SYSTEM_PYTHON.name),
        f"usr/lib/{SYSTEM_PYTHON.name}/os.py": "",
        "usr/lib/aarch64-linux-gnu/libc.so.6": libc,
        **venv_files(),
        **below(
            SITE, package("good", "", {"k.so": arm(CUDA_CODE + calling("puts"), links=(libc,))})
        ),
        **below(SITE, package("bad", "", {"k.so": arm(calling("gets"), links=(libc,))})),
        **below(SITE, package("intel", "", {"k.so": library(defining("run"))})),
    }
    for_arm = ([tar_of(files)], config_of(architecture="arm64"))
    both = write_tree(khub.cwd / "both", oci_files(for_arm, ([tar_of(base())], config_of())))
    alone = write_tree(khub.cwd / "alone", oci_files(for_arm))
    expected = {"good": "yes", "bad": "no", "intel": "no"}

    assert verdicts(scan(khub, both, "--target", "nvidia/gh200")) == expected
    assert verdicts(scan(khub, alone, *H100)) == expected
    assert verdicts(scan(khub, both, *H100)) == {"p": "no"}


def test_what_an_image_brings_in_place_of_the_driver_is_unproven(khub):
    files = base(importing("p", needing("libcudart.so.13", "_C", CUDA_CODE)))
    files[f"{LIB}/libcudart.so.13"] = provider("libcudart.so.13", "provided")

    def judged(extra, target, env=ENV):
        found = scan(khub, save(khub, files, extra, env=env), "--target", target)["p"]
        return found["verdict"], " ".join(found["reasons"])

    assert judged({}, "nvidia/h100,driver=12.8")[0] == "no"
    verdict, words = judged(
        {"usr/local/cuda/compat/libcuda.so.580.1": driver()}, "nvidia/h100,driver=12.8"
    )
    assert (verdict, "compat" in words) == ("unproven", True)
    verdict, words = judged(
        {"cuda/stubs/libcuda.so.1": driver()}, "nvidia/h100", [*ENV, "LD_LIBRARY_PATH=/cuda/stubs"]
    )
    assert (verdict, "stub" in words) == ("unproven", True)


@pytest.mark.parametrize("form", ["a folder", "docker save"])
def test_no_link_or_search_path_leads_to_this_machine(khub, tmp_path, form):
    host = write_tree(
        tmp_path / "host", {"libmine.so.1": mine(), **importing("host", extension("_C"))}
    )
    up = "../" * 30
    files = base(
        importing(
            "p", needing("libmine.so.1", "_C", flags=(f"-Wl,-rpath,{host}:$ORIGIN/{up}{host}",))
        ),
        {"a.pth": f"{host}\n{up}{host}\n"},
    )
    files |= {
        f"{LIB}/libmine.so.1": Link(f"{host}/libmine.so.1"),
        "usr/lib/libmine.so.1": Link(f"{up}{host}/libmine.so.1"),
        "lib64": Link(str(host)),
        "usr/lib64": Link("lib64"),
    }

    assert verdicts(scan(khub, FORMS[form](khub.cwd, files), *H100)) == {"p": "no"}


def test_no_member_is_written_or_deleted_outside(khub, tmp_path):
    host = write_tree(tmp_path / "host", {"kept.py": "kept"})
    up = "../" * 30
    links = {
        "a": Link(str(host)),
        "b": Link(f"{up}{host}"),
        "c.py": Link(f"{host}/kept.py"),
        "loop": Link("loop"),
    }
    members = {
        **dict.fromkeys(
            [f"{host}/x.py", f"{up}{host}/x.py", "a/x.py", "b/x.py", "c.py", "loop/x.py"], "x"
        ),
        **dict.fromkeys(["a/.wh.kept.py", "b/.wh..wh..opq", f"{up}{host}/.wh.kept.py"], ""),
        "hard.py": Link(f"{up}{host}/kept.py", is_hard=True),
        "deep/" * 700 + "x.py": "x",
    }

    assert verdict_of(khub, base(), links, members, [*links.items(), *members.items()]) == "no"
    assert {path.name: (path.read_text(), path.stat().st_nlink) for path in host.iterdir()} == {
        "kept.py": ("kept", 1)
    }


def test_no_program_of_a_root_file_system_is_run_and_no_pipe_in_it_is_opened(khub):
    failing = package(
        "p", "from . import _C", {"_C.so": extension("_C"), "x.so": needing("libx.so")}
    )
    trap = f"#!/bin/sh\ntouch {khub.cwd}/ran\n"
    root = write_tree(
        khub.cwd / "root", base(failing) | {"usr/local/bin/python3": trap, "etc/x": ""}
    )
    (root / "usr/local/bin/python3").chmod(0o755)
    for name in ("etc/ld.so.cache", "etc/ld.so.preload", f"{SITE}/a.pth"):
        os.mkfifo(root / name)

    found = scan(khub, root, *H100, env={"PATH": f"{root}/usr/local/bin:/usr/bin"})

    assert verdicts(found) == {"p": "yes"}
    assert not (khub.cwd / "ran").exists()


def header_of(name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    return member.tobuf()


def test_an_image_beyond_a_limit_is_refused(khub):
    def refusal(layers):
        return khub("scan", as_file(khub.cwd, tar_of(docker_files(layers))), *H100, status=2).err

    deep = b"".join(header_of(f"{index}/" + "a/" * 2000 + "x", 0) for index in range(1100))

    assert "expands to more than 2" in refusal([gzipped(header_of("big", 10**12) + bytes(10**6))])
    assert "more than 2000000 files" in refusal([gzipped(deep)])
    assert "more than 500 layers" in refusal([b""] * 501)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"0/layer.tar": gzipped(tar_of({"a.py": os.urandom(9999)}))[:5000]},
            "cannot read the archive",
        ),
        ({"0/layer.tar": Link("../../etc/passwd")}, "lacks `0/layer.tar`"),
        ({"0/layer.tar": Link("layer.tar")}, "lacks `0/layer.tar`"),
        ({"manifest.json": "[]"}, "holds no image"),
        ({"manifest.json": json.dumps([{"Layers": 1}])}, "manifest.json"),
        ({"config.json": "{"}, "config.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_image_is_an_error_and_no_verdict(khub, change, words):
    image = as_file(khub.cwd, tar_of(docker_files([b""]) | change))

    assert words in khub("scan", image, *H100, status=2).err


def test_a_terminal_shows_progress(khub):
    with Terminal(khub, "scan", save(khub, base()).name, *H100) as terminal:
        assert terminal.wait() == 3

    assert re.search(rb"(Reading|Unpacking) image.tar \[", terminal.shown)


def test_an_interrupted_scan_removes_what_it_unpacked(khub, scratch):
    process = khub.start("scan", "-", *H100, stdin=subprocess.PIPE)
    wait_until(lambda: list(scratch.glob("*/input")))
    process.send_signal(signal.SIGTERM)
    process.communicate("more")

    assert process.returncode == -signal.SIGTERM
