"""The packages of `./dev package --all`, and a root with nothing but glibc 2.28 to run them in.

`KHUB_DIST` names a folder of packages that are made already.
"""

import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.builds import write_files
from support.cli import DEAD_HUB, ROOT, Khub

MACHINES = ["x86_64", "aarch64"]
DEV_CACHE = Path(os.environ.get("KHUB_DEV_CACHE", Path.home() / ".cache/khub-dev"))
GLIBC_FILES = [
    "ld-linux*.so.[12]",
    *["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"],
    *["libresolv.so.2", "libnss_files.so.2", "libnss_dns.so.2"],
]


def compiler_for(machine):
    return str(DEV_CACHE / f"portable/{machine}/compilers/bin/{machine}-conda-linux-gnu-gcc")


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    if "KHUB_DIST" in os.environ:
        return Path(os.environ["KHUB_DIST"]).resolve()
    folder = tmp_path_factory.mktemp("dist")
    # The workers of one test run take turns.
    script = './dev package --all && cp build/dist/* "$0"'
    subprocess.run(["flock", "packaging", "sh", "-c", script, folder], cwd=ROOT, check=True)
    return folder


def unpack(dist, folder, machine=None):
    """Returns `folder`, which then holds the tarball's `bin` and `lib`."""
    (tarball,) = dist.glob(f"khub-*-{machine or platform.machine()}-linux.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(folder.parent, filter="data")
    return (folder.parent / tarball.name.removesuffix(".tar.gz")).rename(folder)


class BareSystem:
    """A root with glibc 2.28, `/proc`, `/dev`, and khub in `/opt/khub`. It has no shell."""

    def __init__(self, folder, dist, machine):
        self.machine = machine
        self.root = folder / "root"
        self.user = Khub(folder)
        self.env = {
            "PATH": "/opt/khub/bin",
            "HOME": "/home",
            "HF_ENDPOINT": DEAD_HUB,
            "HF_HUB_CACHE": "/home/cache",
        }
        for name in ["dev", "home", "lib", "lib64", "opt", "proc", "tmp", "work"]:
            (self.root / name).mkdir(parents=True)
        write_files(self.root, {"etc/hosts": "127.0.0.1 localhost\n"})
        self.sysroot = Path(compiler_for(machine)).parents[1] / f"{machine}-conda-linux-gnu/sysroot"
        for pattern in GLIBC_FILES:
            (library,) = (self.sysroot / "lib64").glob(pattern)
            shutil.copy(library, self.root / "lib64")
        for loader in (self.root / "lib64").glob("ld-linux*"):
            (self.root / "lib" / loader.name).symlink_to(f"../lib64/{loader.name}")
        unpack(dist, self.root / "opt/khub", machine)

    def add_python(self):
        """Adds a real Python with an active virtual environment; returns its `site-packages`."""
        unused = shutil.ignore_patterns("include", "share", "*.a", "libstdc++*", "libicu*")
        source = DEV_CACHE / "pythons" / self.machine
        shutil.copytree(source, self.root / "opt/python", symlinks=True, ignore=unused)
        self.run("/opt/python/bin/python", "-B", "-m", "venv", "--without-pip", "/venv")
        self.env |= {"VIRTUAL_ENV": "/venv", "PYTHONDONTWRITEBYTECODE": "1"}
        return next(self.root.glob("venv/lib/*/site-packages"))

    def command(self, *words, env=None):
        """What starts a program in the root, in `/work`."""
        emulate = []
        if self.machine != platform.machine():
            emulate = ["env", f"KHUB_DEV_CACHE={DEV_CACHE}", ROOT / "scripts/emulate", self.machine]
        script = 'mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"; exec "$@"'
        variables = [f"{name}={value}" for name, value in {**self.env, **(env or {})}.items()]
        return [
            *emulate,
            *["unshare", "--map-root-user", "--mount", "sh", "-ec", script, self.root],
            *["env", "-i", *variables, shutil.which("unshare"), f"--root={self.root}"],
            *["--wd=/work", *words],
        ]

    def run(self, *words, env=None, status=0):
        return self.user.run(*self.command(*words, env=env), status=status)

    def khub(self, *arguments, **options):
        return self.run("khub", *arguments, **options)


@pytest.fixture(params=MACHINES)
def bare_system(request, tmp_path, dist):
    return BareSystem(tmp_path, dist, request.param)
