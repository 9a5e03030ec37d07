"""mypy and pyright read a kernel's own code, and not the loader that stands in its place."""

import io
import json
import sys
import zipfile

import pytest

from support.builds import release_files

SOURCES = {
    "__init__.py": "from . import layers\nfrom .ops import scale\n",
    "ops.py": "def scale(values: list[float], by: int = 2) -> float:\n    return 0.0\n",
    "layers.py": "class Norm:\n    size: int = 1\n",
}
PROGRAM = """import {0}
from {0}.layers import Norm
reveal_type({0}.scale)
reveal_type(Norm().size)
{0}.absent
"""


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for path, text in SOURCES.items():
            file.writestr(path, text)
    files = {"__init__.py": None, "_zipped_cpu_1.zip": archive.getvalue()}
    return {"files": files, "metadata": {"id": "_zipped_cpu_1", "build-layout": "zip"}}


@pytest.fixture
def programs(project, torch_venv):
    """A program for each way in which a kernel gets into an environment."""
    nested = {f"nested/{path}": text for path, text in SOURCES.items()} | {"__init__.py": None}
    listed = SOURCES | {"__init__.py": SOURCES["__init__.py"] + "__all__ = ['scale', 'layers']\n"}
    project.release("acme/cached", files=listed)
    for name in ("copied", "wheeled"):
        project.release(f"acme/{name}", files=SOURCES)
    project.release("kernels-community/flash-attn2", files=SOURCES)
    project.hub.add("acme/nested", release_files("nested", ["torch-cpu"], files=nested))
    project.hub.add("acme/zipped", release_files("zipped", ["torch-cpu"], **zipped()))
    project("install", "acme/cached", "acme/nested", "acme/zipped")
    project("install", "acme/copied", "--link-mode", "copy")
    project("install", "flash-attn", "--alias")
    project("add", "acme/wheeled", "--no-sync")
    (wheel,) = project.json("export", "--format", "wheel")["wheels"]
    uv = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--no-deps", "--no-index"]
    project.run(*uv, "--python", torch_venv.python, wheel)
    modules = ["cached", "copied", "flash_attn", "nested", "wheeled", "zipped"]
    for module in modules:
        project.write(PROGRAM.format(module), f"use_{module}.py")
    return [f"use_{module}.py" for module in modules]


def test_mypy(project, torch_venv, programs):
    mypy = [sys.executable, "-m", "mypy", "--python-executable", torch_venv.python]
    lines = project.run(*mypy, *programs, status=1).out.splitlines()
    for program in programs:
        signature, size, absent = (line for line in lines if line.startswith(program))
        assert "def (values: list[float], by: int =) -> float" in signature.replace("builtins.", "")
        assert size.endswith('int"') and 'has no attribute "absent"' in absent


@pytest.mark.full
def test_pyright(project, torch_venv, programs):
    pyright = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", torch_venv.python]
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    found = project.run(*pyright, *programs, env=quiet, status=1).json["generalDiagnostics"]
    for program in programs:
        signature, size, absent = (
            each["message"]
            for each in sorted(found, key=lambda each: each["range"]["start"]["line"])
            if each["file"].endswith(program) and each.get("rule") != "reportUnusedExpression"
        )
        assert "(values: list[float], by: int = 2) -> float" in signature, json.dumps(found)
        assert size.endswith('"int"') and '"absent" is not a known attribute' in absent
