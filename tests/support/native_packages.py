"""Python packages with real native code, as installed distributions and as wheels."""

import sysconfig
import zipfile

from support.binaries import calling, library, provider, with_fatbin
from support.builds import write_files

_MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModuleDef_Init(&definition); }
"""
# It has SASS for 8.0 and 9.0, and PTX for 9.0.
CUDA_CODE = with_fatbin("lz4")
LOAD = "import ctypes, os\nhere = os.path.dirname(__file__)\n"


def extension(name, source="", *, links=(), flags=()):
    """A module that Python can import, if what `source` and `links` need is there."""
    include = f"-I{sysconfig.get_path('include')}"
    return library(_MODULE.replace("NAME", name) + source, links=links, flags=(include, *flags))


def needing(soname, name=None, source="", flags=()):
    """A library that needs `soname`; with a `name`, an extension module."""
    options = {"links": (provider(soname, "provided"),), "flags": flags}
    source += calling("provided")
    return extension(name, source, **options) if name else library(source, **options)


def distribution(name, files, version="1.0", requires=()):
    """The files of a distribution, with its metadata."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {**files, f"{info}/METADATA": metadata}
    return {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}


def package(name, code, libraries, **options):
    """One with a top-level package of its name, whose `__init__.py` is `code`."""
    files = {f"{name}/{path}": data for path, data in {"__init__.py": code, **libraries}.items()}
    return distribution(name, files, **options)


def importing(name, module, **options):
    """One that imports the extension module `_C`."""
    return package(name, "from . import _C\n", {"_C.so": module}, **options)


def install(venv, *distributions):
    for files in distributions:
        write_files(venv.site, files)
    return venv


def add_cuda_torch(venv):
    """A described Torch 2.13 for CUDA 13.0, which really loads a libc10 and a libcudart."""
    venv.add_torch(cuda="13.0", cxx11_abi=None)
    torch = venv.site / "torch"
    files = {
        "lib/libc10.so": provider("libc10.so", "provided"),
        "lib/libcudart.so.13": provider("libcudart.so.13", "provided"),
        "__init__.py": "from . import version\n"
        + LOAD
        + "[ctypes.CDLL(f'{here}/lib/{name}') for name in os.listdir(here + '/lib')]\n",
    }
    write_files(torch, files)
    return venv


def write_wheel(folder, files, tags="py3-none-any"):
    stem = next(path for path in files if path.endswith("/METADATA")).partition(".dist-info")[0]
    path = folder / f"{stem}-{tags}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def scan(khub, *arguments, **options):
    """The packages by name. The exit status must agree with their verdicts."""
    done = khub("scan", *arguments, "--json", status=None, **options)
    assert "packages" in done.json, done.err
    packages = {package["name"]: package for package in done.json["packages"]}
    assert done.status == (3 if "no" in verdicts(packages).values() else 0), done.err
    return packages


def verdicts(packages):
    return {name: package["verdict"] for name, package in packages.items()}
