"""Small native libraries from real compilers, as bytes."""

import functools
import subprocess
import tempfile
from pathlib import Path

DEVICE_CODE = Path(__file__).resolve().parents[1] / "device_code" / "data"
# Spelled by hand, since compiling against <string> would take a second for each library.
NEW_STRING = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
CHECK_FAIL = {
    "cxx11": "_ZN3c106detail14torchCheckFailEPKcS2_j" + NEW_STRING,
    "cxx98": "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs",
}


def _run(commands, inputs, output):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in inputs.items():
            (Path(folder) / name).write_bytes(content)
        for command in commands:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        return (Path(folder) / output).read_bytes()


@functools.cache
def library(source="", *, soname=None, links=(), flags=(), versions=None, compiler="cc"):
    """A stripped C library. `links` has other libraries' bytes, `versions` a version script."""
    inputs = {"k.c": source.encode(), **{f"{at}.so": data for at, data in enumerate(links)}}
    command = [compiler, "-shared", "-fPIC", "-s", "-Wl,--no-as-needed", *inputs, *flags]
    if soname:
        command.append(f"-Wl,-soname,{soname}")
    if versions:
        inputs["versions.map"] = versions.encode()
        command.append("-Wl,--version-script=versions.map")
    return _run([[*command, "-o", "k.so"]], inputs, "k.so")


def defining(*functions):
    return "".join(f"int {name}(void) {{ return 42; }}\n" for name in functions)


def calling(*functions):
    declarations = "".join(f"int {name}(void);\n" for name in functions)
    return f"{declarations}int run(void) {{ return {' + '.join(f'{f}()' for f in functions)}; }}\n"


def provider(soname, *functions, version=None):
    """A library that stands in for another, with all its functions in one symbol version."""
    script = version and f"{version} {{ global: *; }};"
    return library(defining(*functions), soname=soname, versions=script, flags=("-nostdlib",))


def with_fatbin(name):
    """Source that gives a library one of the sections that nvcc made."""
    path = DEVICE_CODE / f"{name}.fatbin"
    lines = ['.pushsection .nv_fatbin,\\"a\\"', f'.incbin \\"{path}\\"', ".popsection"]
    return '__asm__("' + "\\n".join(lines) + '");\n'


@functools.cache
def hip_library(*translation_units):
    """Each translation unit is a tuple of clang's flags."""
    compile_hip = ["clang-19", "-x", "hip", "-nogpuinc", "-nogpulib", "-fPIC", "-c", "k.hip"]
    objects = [f"{at}.o" for at in range(len(translation_units))]
    commands = [
        [*compile_hip, f"-Dtwice=twice{at}", "-mcode-object-version=6", *flags, "-o", objects[at]]
        for at, flags in enumerate(translation_units)
    ]
    commands.append(["cc", "-shared", *objects, "-o", "k.so"])
    return _run(commands, {"k.hip": (DEVICE_CODE / "twice.hip").read_bytes()}, "k.so")


@functools.cache
def macho_library(source, macos, link_flags=()):
    compile_c = ["clang-19", "-target", f"arm64-apple-macos{macos}", "-c", "k.c"]
    link = ["ld64.lld-19", "-dylib", "-arch", "arm64", "-platform_version", "macos", macos, macos]
    link += ["-undefined", "dynamic_lookup", *link_flags, "k.o", "-o", "k.so"]
    return _run([compile_c, link], {"k.c": source.encode()}, "k.so")


def foreign_library(machine):
    flags = ("-target", f"{machine}-linux-gnu", "-nostdlib", "-fuse-ld=lld")
    return library(defining("run"), flags=flags, compiler="clang-19")


def needs_absent_library():
    """A library that no machine can load."""
    return library(calling("absent"), links=(provider("libabsent.so", "absent"),))
