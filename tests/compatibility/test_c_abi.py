"""Code that was written against the first C headers: its old binaries work with today's khub, and
its source compiles with today's headers."""

import re

import pytest

from support.builds import MACHINE, release_files, write_files
from support.cli import ROOT
from support.ffi import CUDA_BUILD, HEADERS, LIBKHUB, RUNTIME, kernel_files

FROZEN = ROOT / "tests/golden/c-abi-1"
TODAY = [HEADERS, ROOT / "plugins/sdk/include"]
CC = ["cc", "-std=c99", "-D_POSIX_C_SOURCE=200809L", "-Wall", "-Wpedantic", "-Werror"]


@pytest.fixture(params=[[FROZEN / "include"], TODAY], ids=["frozen", "today"])
def includes(request):
    return [f"-I{folder}" for folder in request.param]


def declared_functions(folder):
    return set(re.findall(r"^KHUB_API .*?(khub_\w+)\(", (folder / "khub/khub.h").read_text(), re.M))


def test_a_client_makes_every_call(khub, includes):
    guards = {"type": "And", "value": [{"type": "LaunchLimits"}, {"type": "WorkspaceCheck"}]}
    operations = {"echo": "echo(int first, int second) -> Any[]"}
    write_files(khub.cwd / "plain", {**kernel_files(), **kernel_files(CUDA_BUILD)})
    write_files(khub.cwd / "guarded", kernel_files(requires=guards, operations=operations))
    khub.run(*CC, *includes, FROZEN / "client.c", LIBKHUB, "-o", "client")
    env = {"LD_LIBRARY_PATH": LIBKHUB.parent, "KHUB_TARGET": "cpu"}
    assert khub.run("./client", RUNTIME, env=env).out == "all calls were right\n"

    needed = khub.run("nm", "-D", "--undefined-only", "client").out
    assert set(re.findall(r"(khub_\w+)@KHUB_1\b", needed)) == declared_functions(FROZEN / "include")
    assert "[libkhub.so.1]" in khub.run("readelf", "-d", "client").out


def test_every_function_of_today_is_in_a_frozen_header():
    frozen = [declared_functions(folder) for folder in FROZEN.parent.glob("c-abi-*/include")]
    assert declared_functions(HEADERS) == set().union(*frozen)


def test_the_first_cpp_wrapper_calls_todays_library(khub):
    write_files(khub.cwd / "plain", kernel_files())
    source = """#include <khub/khub.hpp>
int main() { return khub::Kernel("./plain").operation("echo")(1, 42)->as.items[1].as.integer; }"""
    command = ["c++", "-std=c++17", f"-I{FROZEN / 'include'}", "-xc++", "-", "-xnone", LIBKHUB]
    khub.run(*command, stdin=source)
    env = {"LD_LIBRARY_PATH": LIBKHUB.parent, "KHUB_TARGET": "cpu", "KHUB_TVM_FFI": RUNTIME}
    khub.run("./a.out", env=env, status=42)


def test_a_plugin_probes_judges_and_installs(user, includes):
    khub, plugin = user.khub, "khub-backend-old.so"
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", *includes]
    khub.run(*CC, *flags, FROZEN / "plugin.c", "-lcjson", "-o", plugin)
    khub.env["KHUB_PLUGIN_PATH"] = khub.cwd

    card = khub.json("target", "probe")["targets"][0]
    assert [card[key] for key in ("kind", "keys", "arch", "lanes")] == ["old", ["old"], "o2", 32]
    error = khub.json("target", "show", "elder,arch=x", status=2)["error"]
    assert "no such chip" in error["message"] and error["hint"] == "try o2"
    assert khub.json("inspect", plugin)["archs"] == ["o2"]

    variant = f"torch213-cxx11-old-{MACHINE}-linux"
    user.hub.add("acme/gelu", release_files("gelu", {variant: ["o2"]}))
    assert "not for this old card" in user.refused(
        "acme/gelu", "--target", "old,arch=o1,torch=2.13"
    )
    kernel = user.install("acme/gelu", "--backend", "old")
    assert (kernel["variant"], kernel["verdict"]) == (variant, "unproven")
    assert "the old driver was not asked" in str(kernel["reasons"])
