"""Compares khub's verdict on a build with what Python then really does with it."""

import itertools
import struct

from support.builds import build_files, write_files

LOAD = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_plain", {!r})
sys.modules["_plain"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["_plain"])
"""
# An `__init__.py` that loads `_k.so`.
OPEN_LIBRARY = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), '_k.so'))\n"
_numbers = itertools.count()


def import_error(user, files, env=None, first=""):
    """What importing these files writes to stderr, with no help from khub; empty if it works."""
    folder = user.khub.cwd.parent / f"plain{next(_numbers)}"
    write_files(folder, build_files("kernel", "torch-cpu", files=files))
    done = user.venv.try_run(first + LOAD.format(str(folder / "__init__.py")), env)
    return done.stderr if done.returncode else ""


def verdict_of(user, *options, repo="acme/kernel", env=None):
    """Installs what is on offer. Returns the verdict, and all that khub said."""
    result = user.khub("install", repo, "--json", *options, env=env, status=None)
    assert result.status in (0, 3), result.err
    verdict = "no" if result.status else result.json["kernels"][0]["verdict"]
    return verdict, result.err + result.out


def fatbin_source(*source_files):
    """C source for a `.nv_fatbin`. Each source file lists its images: `90`, `90a`, `ptx80/9.2`."""
    section = b""
    for images in source_files:
        entries = b""
        for image in images.split():
            arch, _, version = image.removeprefix("ptx").partition("/")
            major, minor = map(int, (version or "1.8").split("."))
            flags = 0x100000 if arch.endswith("a") else 0
            kind, content = (1, b".entry k") if version else (2, b"opaque!!")
            head = (kind, 0x101, 64, len(content), 0, 0, minor, major, int(arch.rstrip("a")))
            entries += struct.pack("<HHIQIIHHIIIQQQ", *head, 0, 0, flags, 0, 0) + content
        section += struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    numbers = ",".join(map(str, section))
    return f'__attribute__((section(".nv_fatbin"), used)) unsigned char code[] = {{{numbers}}};\n'
