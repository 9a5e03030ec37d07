"""Kernels for tests of transfers and the store, and a look at a cache that does not use khub."""

import hashlib
import os
import random
import subprocess
from pathlib import Path

import pytest

from support.builds import build_files
from support.hub_repo import git_blob_id

VARIANT = "torch-cpu"
TARGET = ("--target", "cpu,torch=2.13")
MIB = 1 << 20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def add_kernel(hub, name="gelu", files=None, version=1):
    """Publishes `acme/NAME` with one build, and returns that build's files."""
    build = build_files(name, VARIANT, version, files=files)
    folder = f"build/{VARIANT}"
    hub.add(f"acme/{name}", build, branch=f"v{version}", prefix=folder, delete=[folder])
    return build


def install_words(name="gelu", *more):
    return ("install", f"acme/{name}", *TARGET, "--no-link", *more)


def write_project(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    lines = "".join(f'"acme/{name}" = 1\n' for name in names)
    (Path(folder) / "khub.toml").write_text(f"[dependencies]\n{lines}")


def stored_builds(cache):
    """The files of each build that Python would see. Fails if a blob or a ref lies."""
    for blob in cache.glob("kernels--*/blobs/*"):
        data = blob.read_bytes()
        assert blob.name in (git_blob_id(data), hashlib.sha256(data).hexdigest())
    for ref in cache.glob("kernels--*/refs/v*"):
        assert (ref.parent.parent / "snapshots" / ref.read_text()).is_dir()
    return [
        {
            path.relative_to(folder).as_posix(): path.read_bytes()
            for path in folder.rglob("*")
            if not path.is_dir() and "__pycache__" not in path.parts
        }
        for folder in sorted(cache.glob("kernels--*/snapshots/*/build/*"))
    ]


def leftovers(folder):
    return [*folder.glob("kernels--*/khub/staging/*"), *folder.rglob(".khub-tmp-*")]


def stamps(*folders):
    """Changes whenever anything in the folders does."""
    paths = [path for folder in folders for path in [folder, *folder.rglob("*")]]
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths}


def without_privileges(*command):
    """A command line under which file modes count, for root too."""
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner", "--inh-caps=-all"]
    return [*(drop if os.geteuid() == 0 else []), *command]


@pytest.fixture(scope="session")
def injury(tmp_path_factory):
    """`injury(kill_at=7)` gives the variables that turn on that fault of `fault_shim.c`."""
    library = tmp_path_factory.mktemp("shim") / "fault_shim.so"
    source = Path(__file__).with_name("fault_shim.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return lambda **faults: {
        "LD_PRELOAD": str(library),
        **{f"FAULT_{name.upper()}": str(value) for name, value in faults.items() if value},
    }
