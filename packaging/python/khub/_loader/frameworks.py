"""Notices that Torch or tvm-ffi is no longer the one that a build was installed for."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

_TITLES = {"torch": "Torch", "tvm_ffi": "tvm-ffi"}
_VERSION_FILES = {"torch": "version.py", "tvm_ffi": "_version.py"}
_DEVICE_NODES = {"cuda": "/dev/nvidiactl", "rocm": "/dev/kfd"}


class Change(NamedTuple):
    text: str
    # If False, the build may still work, and the change only explains a failure.
    rules_out_build: bool


class _Installed(NamedTuple):
    version: str
    backend: str | None
    toolkit: tuple[int, ...]

    def __str__(self) -> str:
        if not self.toolkit:
            return self.version
        return f"{self.version} ({self.backend} {'.'.join(map(str, self.toolkit))})"


def find_change(framework: Mapping[str, Any] | None) -> Change | None:
    if framework is None or framework["installed"] is None:
        return None
    package, recorded = framework["package"], framework["installed"]
    then = _Installed(recorded["version"], recorded["backend"], _numbers(recorded["toolkit"]))
    history = f"was installed for {_TITLES[package]} {then}"

    version_file = _find_version_file(package)
    if version_file is None:
        return Change(f"{history}, which is no longer there", framework["rule"] != "any")
    now = _read(package, version_file)
    if now is None or now == then:
        return None
    fits = _version_fits(framework, then, now) and _backend_fits(framework, then, now)
    return Change(f"{history}, but {_TITLES[package]} is now {now}", not fits)


def find_misfit(framework: Mapping[str, Any] | None) -> str | None:
    """Why a build that nobody has checked for this environment cannot load in it."""
    if framework is None:
        return None
    package, title = framework["package"], _TITLES[framework["package"]]
    version_file = _find_version_file(package)
    if version_file is None:
        return None if framework["rule"] == "any" else f"needs {title}, which is not installed"
    now = _read(package, version_file)
    if now is None:
        return None
    rule, built_for, have = framework["rule"], _numbers(framework["version"]), _numbers(now.version)
    if rule != "any" and (have < built_for or (rule == "same" and have != built_for)):
        later = " or later" if rule == "at-least" else ""
        return f"is for {title} {framework['version']}{later}, and this is {now}"
    # From 2.7 on, Torch comes only with the C++11 ABI.
    abi = framework["cxx11_abi"] if have < (2, 7) else None
    if abi is not None and abi != importlib.import_module(package).compiled_with_cxx11_abi():
        return f"is for the other C++ ABI than this {title} has"
    backend, toolkit = framework["backend"], _numbers(framework["toolkit"])
    # Other backends come as extensions, which Torch's version file does not name.
    if package != "torch" or backend not in ("cuda", "rocm", "xpu", "metal"):
        return None
    if now.backend != backend or not _runs_toolkit(now, toolkit):
        wanted = f"{backend} {framework['toolkit'] or ''}".strip()
        return f"needs a {title} for {wanted}, and this is {now}"
    return None


def _runs_toolkit(torch: _Installed, toolkit: tuple[int, ...]) -> bool:
    """CUDA runs code of an older minor release. The other toolkits must be the same."""
    is_older = torch.toolkit[:1] == toolkit[:1] and torch.toolkit > toolkit
    return not toolkit or toolkit == torch.toolkit or (torch.backend == "cuda" and is_older)


def unlikeness(backend: str, framework: Mapping[str, Any] | None) -> tuple[bool, bool]:
    """Sorts first the builds for the backend and the toolkit that this environment is meant for."""
    version_file = _find_version_file("torch")
    torch = _read("torch", version_file) if version_file else None
    if torch is not None:
        toolkit = _numbers(framework["toolkit"] if framework else None)
        return backend not in ("", torch.backend), not _runs_toolkit(torch, toolkit)
    with_device = [name for name, node in _DEVICE_NODES.items() if Path(node).exists()]
    return backend not in ("", *(with_device or ["cpu"])), False


def _find_version_file(package: str) -> Path | None:
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).with_name(_VERSION_FILES[package]) if spec and spec.origin else None


def _read(package: str, version_file: Path) -> _Installed | None:
    """Runs the version file alone: importing the whole package takes seconds."""
    if not version_file.is_file():
        return None
    fields: dict[str, Any] = {}
    exec(compile(version_file.read_bytes(), version_file, "exec"), fields)
    version = fields["__version__"]
    if package != "torch":
        return _Installed(version, None, ())
    if importlib.util.find_spec("torch_neuronx"):
        return _Installed(version, "neuron", ())
    if fields.get("cuda"):
        return _Installed(version, "cuda", _numbers(fields["cuda"]))
    if fields.get("hip"):
        return _Installed(version, "rocm", _numbers(fields.get("rocm") or fields["hip"]))
    if fields.get("xpu"):
        dotted = re.sub(r"^(\d{4})(\d\d)\d\d$", r"\1.\2", fields["xpu"])
        return _Installed(version, "xpu", _numbers(dotted))
    return _Installed(version, "metal" if sys.platform == "darwin" else "cpu", ())


def _numbers(version: str | None) -> tuple[int, ...]:
    """Major and minor."""
    return tuple(int(part) for part in re.findall(r"\d+", version or "")[:2])


def _is_prerelease(version: str) -> bool:
    return re.fullmatch(r"[\d.]+(post\d*)?(\+.*)?", version) is None


def _version_fits(framework: Mapping[str, Any], then: _Installed, now: _Installed) -> bool:
    rule, built_for = framework["rule"], _numbers(framework["version"])
    if rule == "any" or now.version == then.version:
        return True
    if rule == "at-least":
        return _numbers(now.version) >= built_for
    # Torch's C++ ABI changes from one nightly to the next.
    moving = framework["package"] == "torch" and any(
        _is_prerelease(each.version) for each in (then, now)
    )
    return _numbers(now.version) == built_for and not moving


def _backend_fits(framework: Mapping[str, Any], then: _Installed, now: _Installed) -> bool:
    backend, toolkit = framework["backend"], _numbers(framework["toolkit"])
    if backend == "cpu" or backend != then.backend or now[1:] == then[1:]:
        return True
    same_major = now.toolkit[:1] == toolkit[:1]
    return now.backend == backend and (not toolkit or (same_major and now.toolkit >= toolkit))
