"""A kernel that the tiny toolchains of `pinned_tools` can release."""

import json
import sys

from support.builds import write_files
from support.pinned_tools import write_catalog

MANIFEST = """\
[general]
name = "tiny"
version = 1
edition = 5
license = "MIT"
backends = ["cpu", "rocm"]

[general.hub]
repo-id = "acme/tiny"

[torch]
minver = "2.98"
src = ["a.cpp"]

[kernel.b]
backend = "cpu"
depends = {depends}
cxx-flags = ["-std=c++17", "-g"]
src = ["my dir/b.cpp"]
"""
A = """#include <torch/library.h>
#include "value.txt"
const char* where() { return VALUE == c10::from_torch() ? header() : __FILE__; }
"""
B = "static_assert(__cplusplus >= 202002);\nint b() { return 2; }\n"


def write_kernel(folder, files=None, depends=()):
    contents = {
        "build.toml": MANIFEST.format(depends=list(depends)),
        "torch-ext/tiny/__init__.py": "__all__ = []\n",
        "a.cpp": A,
        "value.txt": "#define VALUE 1\n",
        "my dir/b.cpp": B,
    }
    write_files(folder, contents | (files or {}))
    return folder


def use_index(user, index, entries):
    catalog = write_catalog(user.home / "tools.json", entries)
    user.write_config(f"catalogs = [{json.dumps(str(catalog))}]\n")
    user.env.update(KHUB_PYTHON=sys.executable, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(index))
    return user


def files_of(folder):
    paths = (folder / "build").rglob("*")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}
