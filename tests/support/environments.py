"""Python environments: real virtual environments that hold real or described frameworks.

For example:

    venv = environments.empty()
    venv = environments.with_torch("2.6.0+cu124", cuda="12.4", cxx11_abi=False)
    venv = environments.real("torch", "kernels")
    khub("install", "acme/gelu", "--python", venv.path)
    assert venv.run("import gelu; print(gelu.answer)") == "42"
"""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
import venv as standard_venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# One function of libc10.so whose name tells the two C++ ABIs apart, and one that a real
# Torch carries over from libstdc++ under either ABI.
C10_SOURCE = """
#include <string>
namespace c10::detail {
void torchCheckFail(const char*, const char*, unsigned, const std::string&) {}
}
extern "C" void _ZGTtNSt11logic_errorC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE() {}
"""


class Venv:
    """A virtual environment without pip, made by the interpreter that runs the tests."""

    def __init__(self, path, libraries):
        standard_venv.EnvBuilder(symlinks=True).create(path)
        self.path = path
        self.python = path / "bin" / "python"
        self.site = path / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
        self.links = self.site.parent / "khub-kernels"
        self._libraries = libraries

    @property
    def variables(self):
        """What `activate` would set."""
        return {"VIRTUAL_ENV": str(self.path), "PATH": f"{self.path}/bin:{os.environ['PATH']}"}

    def try_run(self, code, env=None):
        """Runs Python code with a private home and a dead hub, unless `env` says otherwise."""
        variables = {
            "PATH": self.variables["PATH"],
            "HOME": str(self.path / "home"),
            "HF_ENDPOINT": "http://127.0.0.1:1",
            **{name: str(value) for name, value in (env or {}).items()},
        }
        return subprocess.run(
            [self.python, "-c", code], env=variables, cwd=self.path, capture_output=True, text=True
        )

    def run(self, code, env=None):
        """The same, but it must succeed; returns what it printed, stripped."""
        result = self.try_run(code, env)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def add_package(self, module, version="1.0", *, distribution=None, files=None):
        """Installs or replaces a package, with its distribution's metadata."""
        name = (distribution or module).replace("-", "_")
        for old in [self.site / module, *self.site.glob(f"{name}-*.dist-info")]:
            if old.is_symlink():
                old.unlink()
            elif old.exists():
                shutil.rmtree(old)
        info = f"{name}-{version}.dist-info"
        contents = {f"{module}/__init__.py": f"__version__ = {version!r}\n"}
        contents |= {f"{module}/{path}": text for path, text in (files or {}).items()}
        contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        contents[f"{info}/RECORD"] = "".join(
            f"{path},,\n" for path in [*contents, f"{info}/RECORD"]
        )
        for path, text in contents.items():
            (self.site / path).parent.mkdir(parents=True, exist_ok=True)
            (self.site / path).write_text(text)
        return self

    def add_torch(self, version="2.13.0", *, cxx11_abi=True, **fields):
        """Installs or replaces a described Torch. `fields` are `cuda`, `hip`, `rocm` and `xpu`.

        It has a `version.py` and a tiny `lib/libc10.so`, which `cxx11_abi=None` leaves out.
        """
        lines = ["from typing import Optional", f"__version__ = {version!r}", "debug = False"]
        for field in ("cuda", "hip", "rocm", "xpu"):
            lines.append(f"{field}: Optional[str] = {fields.pop(field, None)!r}")
        assert not fields, f"unknown fields: {fields}"
        files = {
            "version.py": "\n".join(lines) + "\n",
            "__init__.py": "from . import version\n\n__version__ = version.__version__\n",
        }
        self.add_package("torch", version, files=files)
        if cxx11_abi is not None:
            (self.site / "torch" / "lib").mkdir()
            shutil.copy(_libc10(self._libraries, cxx11_abi), self.site / "torch/lib/libc10.so")
        return self

    def add_tvm_ffi(self, version="0.1.9"):
        """Installs or replaces a described tvm-ffi, which has no library."""
        files = {"_version.py": f"__version__ = version = {version!r}\n"}
        return self.add_package("tvm_ffi", version, distribution="apache-tvm-ffi", files=files)

    def add_real(self, *distributions):
        """Adds the test interpreter's own distributions, and those they require, as symlinks."""
        for distribution in distributions:
            for entry in _entries_with_requirements(distribution):
                if not os.path.lexists(self.site / entry.name):
                    (self.site / entry.name).symlink_to(entry)
        return self


class Environments:
    """Makes virtual environments in one test's folder."""

    def __init__(self, folder, libraries):
        self._folder = folder
        self._libraries = libraries
        self._count = 0

    def empty(self, path=None):
        self._count += 1
        return Venv(Path(path or self._folder / f"venv{self._count}"), self._libraries)

    def with_torch(self, version="2.13.0", **description):
        return self.empty().add_torch(version, **description)

    def with_tvm_ffi(self, version="0.1.9"):
        return self.empty().add_tvm_ffi(version)

    def with_kernels(self):
        """Has `kernels`, and a Torch with just the members that it reads, which spares seconds."""
        venv = self.real("kernels").add_torch()
        with (venv.site / "torch/__init__.py").open("a") as file:
            file.write(
                "from types import SimpleNamespace as Members\n"
                "backends = Members(mps=Members(is_available=bool))\n"
                "_C = Members()\n"
                "compiled_with_cxx11_abi = lambda: True\n"
            )
        return venv

    def real(self, *distributions):
        """With only these real distributions; by default Torch, tvm-ffi and NumPy, no `kernels`."""
        return self.empty().add_real(*(distributions or ("torch", "apache-tvm-ffi", "numpy")))


@pytest.fixture
def environments(tmp_path, tmp_path_factory):
    return Environments(tmp_path, tmp_path_factory.getbasetemp())


@functools.cache
def _libc10(folder, cxx11_abi):
    library = folder / f"libc10-abi{int(cxx11_abi)}.so"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libc10.so", f"-D_GLIBCXX_USE_CXX11_ABI={cxx11_abi:d}"]
    command = ["c++", "-std=c++17", *flags, "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=C10_SOURCE, text=True, check=True)
    return library


@functools.cache
def _entries_with_requirements(name):
    """The top-level files and folders of a distribution and of all that it requires."""
    entries, seen, waiting = set(), set(), [importlib.metadata.distribution(name)]
    while waiting:
        distribution = waiting.pop()
        entries |= _entries(distribution)
        for requirement in map(Requirement, distribution.requires or []):
            needed = canonicalize_name(requirement.name)
            if needed in seen or (requirement.marker and not requirement.marker.evaluate()):
                continue
            seen.add(needed)
            waiting.extend(importlib.metadata.distributions(name=needed))
    return sorted(entries)


def _entries(distribution):
    site = Path(distribution.locate_file(""))
    names = {line.split(",")[0].split("/")[0] for line in _lines(distribution, "RECORD")}
    names |= set(_lines(distribution, "top_level.txt"))
    names |= {path.name for path in site.glob(f"{distribution.name}-*.egg-info")}
    return {site / name for name in names - {"", "..", "__pycache__"} if (site / name).exists()}


def _lines(distribution, file):
    return (distribution.read_text(file) or "").splitlines()
