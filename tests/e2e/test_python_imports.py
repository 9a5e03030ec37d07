"""Each verdict on a build's Python code is compared with a real import."""

import io
import json
import sys
import zipfile
from pathlib import Path

import pytest

from support.binaries import library
from support.builds import write_files
from support.trials import OPEN_LIBRARY, import_error, verdict_of
from support.user import CPU

THIS_PYTHON = "Python {}.{}".format(*sys.version_info)


def files_of(source):
    return source if isinstance(source, dict) else {"__init__.py": source}


def judge(user, source, variant="torch-cpu", **options):
    user.offer("acme/kernel", [variant], files=files_of(source), **options)
    return verdict_of(user)


@pytest.fixture
def user(user):
    files = {"__init__.py": "from .shapes import *\n", "shapes.py": "def pack(): pass\n"}
    user.venv.add_package("tensors", files=files)
    return user


CERTAIN = {
    "no-init": ({"__init__.py": None, "layers.py": ""}, "no `__init__.py`"),
    "sibling": (
        {"__init__.py": "from .a.b import x", "a/b.py": "\nfrom ..gone import x"},
        "`a/b.py:2` imports `.gone`, which the build lacks",
    ),
    "star": (
        {"__init__.py": "from .a import *", "a.py": "__all__ = ['x', 'y']\nx = 1"},
        "`y`, which `.a` lacks",
    ),
    "cached": (
        "import functools\n@functools.lru_cache(1)\ndef load():\n from .gone import x\nload()",
        "`.gone`",
    ),
    "extension": ("from . import _k_1a2b", "imports `_k_1a2b`, which the build lacks"),
    "own-name": ({"__init__.py": "from .a import y", "a.py": "x = 1"}, "`y`, which `.a` lacks"),
    "library": (OPEN_LIBRARY, "loads `_k.so`, which the build lacks"),
    "unlinkable": (
        {"__init__.py": OPEN_LIBRARY, "_k.so": b"\x7fELF"},
        "`_k.so` is truncated or malformed",
    ),
    "pathlib": (
        "import ctypes\nfrom pathlib import Path\n"
        "ctypes.CDLL(str(Path(__file__).parents[0] / 'lib' / f'{\"_k\"}.so'))",
        "loads `lib/_k.so`",
    ),
    "syntax": ("def f(:\n", f"not valid syntax for {THIS_PYTHON}"),
    "compiling": ({"__init__.py": "from . import a", "a.py": "return"}, "`a.py:1` is not valid"),
    "syntax-in-try": (
        {"__init__.py": "try:\n from . import a\nexcept ImportError:\n pass", "a.py": "("},
        "not valid syntax",
    ),
    "null-byte": ("x = 1\0", "not valid syntax"),
    "pointer": ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\n", "Git LFS pointer"),
    "standard-name": ("from collections import Mapping", f"which {THIS_PYTHON} lacks"),
    "built-in-name": ("from itertools import teleport", "`teleport` from `itertools`"),
    "beyond": ("from ..shared import x", "lies outside the build"),
    "circle": (
        {"__init__.py": "from .a import x\ny = 1", "a.py": "from . import y\nx = 1"},
        "in a circle",
    ),
    "class-body": ("class A:\n from . import gone", "`gone`"),
    "called": ("def load():\n from .gone import x\nload()", "`.gone`"),
    "other-error": ("try:\n from .gone import x\nexcept ValueError:\n pass", "`.gone`"),
    "finally": ("try:\n from .gone import x\nfinally:\n pass", "`.gone`"),
    "raised-again": (
        "try:\n from .gone import x\nexcept ImportError as e:\n raise RuntimeError from e",
        "`.gone`",
    ),
    "by-version": ("import sys\nif sys.version_info >= (3, 9):\n from .gone import x", "`.gone`"),
    "by-function": ("import importlib\nimportlib.import_module('.gone', __name__)", "`.gone`"),
    "not-type-checking": (
        "import typing\nif typing.TYPE_CHECKING:\n pass\nelse:\n from .gone import x",
        "`.gone`",
    ),
}


@pytest.mark.parametrize("source, cause", CERTAIN.values(), ids=CERTAIN)
def test_an_import_that_is_sure_to_fail_is_refused(user, source, cause):
    assert import_error(user, files_of(source))
    verdict, said = judge(user, source)
    assert verdict == "no" and cause in said


CURABLE = {
    "package": ("import torch, absent.inner", "imports `absent`, which is not installed"),
    "module": ("import tensors.layers", "`tensors.layers`, which the installed `tensors` lacks"),
    "name": ("from tensors import unpack", "`unpack` from `tensors`"),
    "both-ways": ("try:\n import one\nexcept ImportError:\n import other", "`other`"),
    "own-fallback": ("try:\n import one\nexcept ImportError:\n from .gone import x", "`one`"),
    "flag": (
        "try:\n import one\n OK = True\nexcept ImportError:\n OK = False\n"
        "if not OK:\n raise ImportError('needs one')",
        f"raises ImportError with {THIS_PYTHON}: needs one",
    ),
    "used-as-none": (
        "try:\n import one\nexcept ImportError:\n one = None\n@one.jit\ndef f(): pass",
        "`__init__.py:5` imports `one`",
    ),
    "used-unbound": (
        "try:\n import one\n from tensors import pack\nexcept ImportError:\n pass\npack()",
        "`one`, which is not installed",
    ),
    "else": ("try:\n import torch\nexcept ImportError:\n pass\nelse:\n import one", "`one`"),
    "looked-for": (
        "from importlib.util import find_spec\nif not find_spec('one'):\n raise OSError('get one')",
        "get one",
    ),
    "exits": ("import sys\ntry:\n import one\nexcept ImportError:\n sys.exit('no')", "`one`"),
    "asserts": ("import sys\nassert sys.version_info >= (3, 99), 'too old'", "too old"),
    "standard-attribute": (
        "import enum\nclass A(enum.FutureEnum): pass",
        f"uses `enum.FutureEnum`, which {THIS_PYTHON} lacks",
    ),
    "star-of-modules": (
        {
            "__init__.py": "from .a import *",
            "a/__init__.py": "__all__ = ['b']",
            "a/b.py": "import one",
        },
        "`a/b.py:1` imports `one`",
    ),
    "name-as-module": ("import tensors.pack", "`tensors.pack`"),
    "too-old": (
        "import sys\nif sys.version_info[:2] < (3, 99):\n raise RuntimeError('3.99')",
        f"raises RuntimeError with {THIS_PYTHON}",
    ),
    "itself": ({"__init__.py": "from kernel.a import x", "a.py": "x = 1"}, "kernel's own name"),
    "absolute-sibling": ({"__init__.py": "import layers", "layers.py": ""}, "`layers`"),
}


@pytest.mark.parametrize("source, cause", CURABLE.values(), ids=CURABLE)
def test_an_import_that_is_likely_to_fail_or_can_be_cured_is_unproven(user, source, cause):
    assert import_error(user, files_of(source))
    verdict, said = judge(user, source)
    assert verdict == "unproven" and cause in said


HARMLESS = {
    "caught": "try:\n import absent\nexcept (OSError, ModuleNotFoundError):\n absent = None",
    "fallback": "try:\n from .gone import x\nexcept Exception:\n import json",
    "suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n import absent",
    "replaced": "try:\n import os, absent\nexcept ImportError:\n import json as absent\n"
    "absent.dumps(os.sep)",
    "tested-for-none": "try:\n import absent\nexcept ImportError:\n absent = None\n"
    "jit = absent.jit if absent else None\ndef f(absent):\n absent.upper()\nf('')",
    "else-not-taken": "try:\n import absent\nexcept ImportError:\n pass\nelse:\n import other",
    "looked-for": "import importlib.util as u\nif u.find_spec('absent'):\n import absent\n"
    "if u.find_spec('tensors') is None:\n raise ImportError",
    "backported": "import enum\nif not hasattr(enum, 'New'):\n enum.New = int\nenum.New()\n"
    "try:\n enum.Other\nexcept AttributeError:\n pass",
    "shortened-list": {
        "__init__.py": "from .a import *",
        "a.py": "__all__ = ['gone']\n__all__.remove('gone')",
    },
    "never-called": "def f():\n import absent\ng = lambda: __import__('absent')",
    "returns-first": "import os\ndef f():\n if os.getpid():\n  return\n import absent\nf()",
    "generator": "def f():\n import absent\n yield\nf()",
    "condition": "import os\nif 'A' in os.environ:\n import absent\nfor _ in []:\n import absent",
    "flag": "try:\n import absent\n OK = True\nexcept ImportError:\n OK = False\n"
    "if OK:\n from absent import x",
    "rebound-flag": "A = True\ndef f():\n global A\n A = False\n[f() for _ in 'x']\n"
    "if A:\n import absent",
    "platform": "import sys\nif sys.platform == 'win32':\n import absent",
    "main": "if __name__ == '__main__':\n import absent",
    "type-checking": "from typing import TYPE_CHECKING as T\nif T:\n import absent",
    "star": "from tensors import pack, shapes\nimport os.path\nfrom os import path",
    "own-star": {
        "__init__.py": "from .a import x, sqrt",
        "a.py": "from .b import *",
        "b.py": "from math import *\nx = 1",
    },
    "made-names": {
        "__init__.py": "from .a import x\nfrom .b import y\nfrom .c import z",
        "a.py": "def __getattr__(name): return 1",
        "b.py": "globals()['y'] = 1",
        "c.py": "for z in [1]: pass",
    },
    "circle": {
        "__init__.py": "from . import a",
        "a.py": "from . import b",
        "b.py": "from . import a",
    },
    "own-path": {
        "__init__.py": "import os, sys\nsys.path.append(os.path.dirname(__file__))\nimport helper",
        "helper.py": "",
    },
    "unreached": {"__init__.py": "", "draft.py": "def f(:", "bench.py": "import absent"},
    "encoding": b"# coding: latin-1\nname = '\xe9'\n",
}


@pytest.mark.parametrize("source", HARMLESS.values(), ids=HARMLESS)
def test_an_import_that_does_no_harm_is_yes(user, source):
    assert import_error(user, files_of(source)) == ""
    assert judge(user, source)[0] == "yes"


def test_names_that_the_real_torch_makes_as_it_runs_are_found(user, environments):
    user.venv = environments.real("torch", "numpy")
    user.khub.env.update(user.venv.variables)
    source = (
        "import torch._C._nn, torch.nn.functional\nfrom torch import float16, empty\n"
        "from torch.ops import aten\nfrom torch.library import custom_op\n"
    )
    assert judge(user, source)[0] == "yes"
    late = files_of("import torch.teleport\nfrom torch import float3")
    user.offer("acme/late", ["torch-cpu"], files=late)
    verdict, said = verdict_of(user, repo="acme/late")
    assert verdict == "unproven" and "`torch.teleport`" in said and "`float3` from `torch`" in said
    # Torch refuses these definitions, and khub says so first.
    taken = files_of("import torch\nlibrary = torch.library.Library('aten', 'DEF')")
    assert "aten" in import_error(user, taken)
    user.offer("acme/taken", ["torch-cpu"], files=taken)
    assert verdict_of(user, repo="acme/taken")[0] == "no"


def test_a_zipped_and_a_nested_build_are_read_too(user):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("__init__.py", "from .sub.a import x")
        members.writestr("sub/a.py", "import absent\nx = 1")
    metadata = {"id": "_kernel_z", "build-layout": "zip"}
    files = {"__init__.py": None, "_kernel_z.zip": archive.getvalue()}
    verdict, said = judge(user, files, metadata=metadata)
    assert verdict == "unproven" and "`_kernel_z.zip/sub/a.py:1` imports `absent`" in said

    metadata["id"] = "_torn_z"
    files = {"__init__.py": None, "_torn_z.zip": archive.getvalue()[:50]}
    user.offer("acme/torn", ["torch-cpu"], files=files, metadata=metadata)
    assert verdict_of(user, repo="acme/torn")[0] == "no"

    files = {"__init__.py": None, "old/__init__.py": "from . import gone"}
    user.offer("acme/old", ["torch-cpu"], files=files, metadata=False)
    assert verdict_of(user, repo="acme/old")[0] == "no"


def test_a_build_that_cannot_be_imported_gives_way_to_the_next(user):
    user.offer("acme/kernel", [CPU], files={"__init__.py": "from . import _k"})
    user.offer("acme/kernel", ["torch-cpu"])
    assert user.install("acme/kernel")["variant"] == "torch-cpu"


def test_a_module_for_another_python_is_refused(user):
    files = {"__init__.py": "from . import _k", "_k.cpython-38-x86_64-linux-gnu.so": library()}
    assert import_error(user, files)
    verdict, said = judge(user, files, CPU)
    assert verdict == "no" and f"is not for {THIS_PYTHON}" in said


@pytest.mark.parametrize(
    "line",
    [
        "import os, sys, holder as h; sys.path += [os.path.join(h.__path__[0], 'deep', 'inner')]",
        "import sys; from holder.hook import os",
        "import sys; sys.path.insert(0, '{site}/holder/deep/inner')",
        "import holder.hook",
        "import os; __import__('holder.hook')",
    ],
)
def test_a_package_behind_the_code_in_a_pth_file_is_found(user, line):
    hook = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/deep/inner')"
    user.venv.add_package("holder", files={"deep/inner/hidden/__init__.py": "", "hook.py": hook})
    assert judge(user, "import hidden")[0] == "unproven"
    write_files(user.venv.site, {"holder.pth": line.format(site=user.venv.site) + "\n"})
    assert verdict_of(user)[0] == "yes"
    user.venv.run("import kernel")


def test_the_check_runs_no_code_of_the_build_or_the_environment(user, tmp_path):
    code = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
    write_files(user.venv.site, {"start.pth": code, "sitecustomize.py": code, "loud.py": code})
    write_files(user.khub.cwd, {"ast.py": code, "json.py": code})
    user.offer("acme/kernel", ["torch-cpu"], files=files_of(code + "import loud, this"))
    assert verdict_of(user, env={"PYTHONPATH": user.khub.cwd})[0] == "yes"
    assert not (tmp_path / "ran").exists()
    assert not list(user.venv.site.rglob("__pycache__"))


def test_the_verdict_follows_the_packages_and_is_otherwise_kept(user):
    assert judge(user, "from extra import feature")[0] == "unproven"
    user.venv.add_package("extra")
    assert "`feature` from `extra`" in verdict_of(user)[1]
    user.venv.add_package("extra", files={"__init__.py": "feature = 1"})
    assert verdict_of(user)[0] == "yes"
    # Another package changes nothing that the answer rests on.
    user.venv.add_package("unrelated")
    assert "checking" not in verdict_of(user, "-v")[1]
    (user.venv.site / "extra/__init__.py").unlink()
    assert verdict_of(user)[0] == "unproven"


def test_a_declared_package_counts_even_if_only_a_call_imports_it(user):
    verdict, said = judge(user, "def f():\n import einops", metadata={"python-depends": ["einops"]})
    assert verdict == "unproven" and "it needs `einops`" in said
    user.venv.add_package("einops")
    assert verdict_of(user)[0] == "yes"


def test_with_deps_gives_the_verdict_that_holds_afterwards(user):
    install = f"open({str(user.venv.site / 'einops.py')!r}, 'w')"
    user.venv.add_package("pip", files={"__main__.py": install})
    metadata = {"python-depends": ["einops"]}
    user.offer("acme/kernel", ["torch-cpu"], files=files_of("import einops"), metadata=metadata)
    verdict, said = verdict_of(user, "--with-deps")
    assert verdict == "yes" and "unproven" not in said


def test_an_interpreter_that_does_not_start_leaves_the_code_unchecked(user, tmp_path):
    name = "python{}.{}".format(*sys.version_info)
    files = {f"bin/{name}": Path("/bin/false").read_bytes(), f"lib/{name}/os.py": ""}
    broken = write_files(tmp_path / "broken", files) / "bin" / name
    broken.chmod(0o755)
    user.offer("acme/kernel", ["sdk"])
    verdict, said = verdict_of(user, "--python", broken)
    assert verdict == "unproven" and "was not checked" in said and "status 1" in said


def test_without_an_environment_khub_says_what_it_did_not_check(user):
    user.offer("acme/kernel", ["torch-cpu"], files=files_of("import absent"))
    verdict, said = verdict_of(user, "--target", "cpu,torch=2.9")
    assert verdict == "yes" and "Imports and library symbols were not checked" in said


DEFINES = "import torch\nNAME = 'fused'\nif True:\n own = torch.library.Library(NAME, 'DEF')\n"


def test_a_namespace_that_another_kernel_defines_is_named_until_that_one_goes(user):
    for name in ("one", "two"):
        user.offer(f"acme/{name}", ["torch-cpu"], files=files_of(DEFINES))
    assert verdict_of(user, repo="acme/one")[0] == "yes"
    for _ in range(2):
        verdict, said = verdict_of(user, repo="acme/two")
        assert verdict == "unproven" and "`acme/one@1` defines `fused` too" in said
    user.khub("uninstall", "acme/one")
    assert verdict_of(user, repo="acme/two")[0] == "yes"


def test_kernels_that_are_installed_together_are_compared(user):
    files = {
        "__init__.py": OPEN_LIBRARY + "import torch\nops = torch.ops.fused",
        "_k.so": library('const char* space = "fused";'),
    }
    user.offer("acme/one", files=files)
    user.offer("acme/two", ["torch-cpu"], files=files_of(DEFINES))
    user.offer("acme/caller", ["torch-cpu"], files=files_of("import torch\nops = torch.ops.fused"))
    kernels = user.khub.json("install", "acme/one", "acme/two", "acme/caller")["kernels"]
    assert [kernel["verdict"] for kernel in kernels] == ["unproven", "unproven", "yes"]


@pytest.mark.parametrize("metadata", [None, False], ids=["with-id", "without-metadata"])
@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_a_fresh_process_unpickles_a_kernels_objects(user, metadata, mode):
    files = {"__init__.py": "from .layers import Layer", "layers.py": "class Layer:\n width = 42"}
    before = set(user.venv.site.parent.glob("*/*"))
    for edition in ("", "# newer"):
        user.offer(
            "acme/kernel", ["torch-cpu"], files={**files, "x.py": edition}, metadata=metadata
        )
        user.install("acme/kernel", "--upgrade", "--link-mode", mode)
        user.venv.run("import kernel, pickle; pickle.dump(kernel.Layer(), open('layer', 'wb'))")
        load = "import pickle; it = pickle.load(open('layer', 'rb')); import kernel; "
        assert user.venv.run(load + "print(type(it) is kernel.Layer)") == "True"
        assert len(list(user.venv.links.glob("_kernel_*.py"))) == 1
    user.khub("uninstall", "acme/kernel")
    assert {path.name for path in set(user.venv.site.parent.glob("*/*")) - before} <= {
        "__pycache__"
    }


@pytest.mark.parametrize("name", ["sitecustomize", "_yaml", "_kernel_taken"])
def test_an_id_puts_no_module_in_the_place_of_another(user, name):
    write_files(user.venv.site, {"_kernel_taken.py": "mine = 1"})
    user.offer("acme/kernel", ["torch-cpu"], metadata={"id": name})
    user.install("acme/kernel")
    assert [path.name for path in user.venv.site.parent.glob("*/*.py")] == ["_kernel_taken.py"]
    user.khub("uninstall", "acme/kernel")
    assert (user.venv.site / "_kernel_taken.py").read_text() == "mine = 1"


def test_verify_imports_each_kernel_when_asked(user):
    sources = {
        "sound": "",
        "raises": "import json\njson.loads('{')",
        "exits": "import os\nos._exit(0)",
        "crashes": "import os\nos.abort()",
    }
    for name, source in sources.items():
        user.offer(f"acme/{name}", ["torch-cpu"], files=files_of(source))
        assert verdict_of(user, repo=f"acme/{name}")[0] == "yes"
    write_files(user.khub.cwd, {"sound.py": "raise SystemExit('the working folder')"})
    user.khub("verify")
    assert "Verified and imported acme/sound@1" in user.khub("verify", "sound", "--import").out

    result = user.khub("verify", "--import", "--json", status=3)
    errors = {each["kernel"]: each["import_error"] for each in json.loads(result.out)["kernels"]}
    assert errors.pop("acme/sound") is None
    assert "JSONDecodeError: Expecting" in errors["acme/raises"] and "JSONDecodeError" in result.err
    assert "status 0 during the import" in errors["acme/exits"]
    assert "Aborted" in errors["acme/crashes"]


def test_verify_runs_no_code_that_was_changed(user, tmp_path):
    user.offer("acme/kernel", ["torch-cpu"])
    user.install("acme/kernel", "--link-mode", "copy")
    (init,) = (user.venv.links / "kernel/builds").rglob("__init__.py")
    init.chmod(0o644)
    init.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    user.khub("verify", "--import", status=5)
    assert not (tmp_path / "ran").exists()


def test_doctor_reports_an_import_that_stopped_working(user):
    assert judge(user, "from tensors import pack")[0] == "yes"
    user.khub("doctor")
    user.venv.add_package("tensors", "0.1")
    assert "`pack` from `tensors`" in user.khub("doctor", status=1).out
