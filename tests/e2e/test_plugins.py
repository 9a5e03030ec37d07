"""Plugins that khub does not ship, compiled as plain C outside the tree."""

import shutil
import subprocess

import pytest

from support.builds import MACHINE, release_files
from support.cli import ROOT
from support.registry import Registry

ACME = f"torch213-cxx11-acme-{MACHINE}-linux"
SICK = r"""
#include <khub/backend.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint32_t khub_backend_abi_version(void) { return VERSION; }
void khub_backend_free(char* answer) { free(answer); }
char* khub_backend_call(const char* name, const char* request) {
    (void)request;
    if (strcmp(name, "describe") == 0) {
        return strdup("{\"kind\": \"KIND\", \"device_type\": 12}");
    }
    PROBE;
    return NULL;
}
"""


@pytest.fixture
def compile_plugin(tmp_path, khub):
    """Has only the installed header to go by."""
    folder = tmp_path / "plugins"
    shutil.copytree(ROOT / "plugins" / "sdk" / "include", folder / "include")
    khub.env["KHUB_PLUGIN_PATH"] = f"{tmp_path / 'absent'}::{folder}"

    def compile_source(name, source, *flags):
        (folder / f"{name}.c").write_text(source)
        command = ["cc", "-std=c99", "-D_POSIX_C_SOURCE=200809L", "-Wall", "-Wpedantic", "-Werror"]
        command += ["-shared", "-fPIC", "-fvisibility=hidden", "-Iinclude", f"{name}.c", *flags]
        subprocess.run([*command, "-o", f"khub-backend-{name}.so"], cwd=folder, check=True)

    return compile_source


@pytest.fixture
def acme(compile_plugin):
    compile_plugin("acme", (ROOT / "examples" / "acme-plugin" / "acme.c").read_text(), "-lcjson")


def sick_plugin(kind, version="KHUB_BACKEND_ABI_VERSION", probe=""):
    text = SICK.replace("return VERSION", f"return {version}")
    return text.replace("KIND", kind).replace("PROBE", probe)


def test_a_new_plugin_brings_a_kind_with_checked_options(acme, khub):
    assert "acme" in [kind["kind"] for kind in khub.json("target", "kinds")["kinds"]]
    assert khub.json("target", "show", "acme,arch=a2")["keys"] == ["acme"]
    assert "its options are arch, torch" in khub("target", "show", "acme,cores=2", status=2).err


def test_a_new_backends_build_is_judged_by_its_plugin_and_installed(
    acme, khub, hardware, plain_hub, environments
):
    plain_hub.add("acme/gelu", release_files("gelu", {ACME: ["a2"]}), trusted=True)
    khub.use_hub(plain_hub.url)
    venv = environments.with_torch("2.13.0")
    install = ["install", "acme/gelu", "--backend", "acme", "--python", venv.path]

    old_card = hardware.none({"sys/class/acme/card0/arch": "a1\n"})
    assert "no code for this Acme card" in khub(*install, env=old_card, status=3).err

    new_card = hardware.none({"sys/class/acme/card0/arch": "a2\n"})
    (kernel,) = khub.json(*install, env=new_card)["kernels"]
    assert (kernel["variant"], kernel["verdict"]) == (ACME, "yes")
    assert venv.run("import gelu; print(gelu.VARIANT)") == ACME

    elsewhere = environments.with_torch("2.13.0")
    khub("install", "acme/gelu", "--target", "acme,arch=a2,torch=2.13", "--python", elsewhere.path)
    assert elsewhere.run("import gelu; print(gelu.VARIANT)") == ACME

    without_plugin = khub(*install, env={"KHUB_PLUGIN_PATH": None}, status=3)
    assert "khub-backend-acme.so" in without_plugin.err


def test_each_broken_plugin_gives_a_message_and_the_others_work(compile_plugin, khub, hardware):
    faults = {
        "newer": (sick_plugin("newer", version="2"), "ABI version 2, and this khub has 1"),
        "crashes": (sick_plugin("crashes", probe="abort()"), "was killed by Aborted"),
        "exits": (sick_plugin("exits", probe="exit(7)"), "exited with status 7"),
        "babbles": (sick_plugin("babbles", probe='return strdup("{oh")'), "answer to `probe`"),
        "invents": (
            sick_plugin("invents", probe=r'return strdup("{\"devices\": [{\"x\": 1}]}")'),
            "has no option `x`",
        ),
        "swarms": (
            sick_plugin("swarms", probe=rf'return strdup("{{\"devices\": {[0] * 256}}}")'),
            "more than 255 devices",
        ),
        "misnamed": (sick_plugin("cuda"), "describes the kind `cuda`"),
        "empty": ("int nothing;", "khub_backend_abi_version"),
    }
    for name, (source, _) in faults.items():
        compile_plugin(name, source)
    result = khub("target", "probe", "--json", env=hardware.nvidia(["9.0"]))
    assert [target["kind"] for target in result.json["targets"]] == ["cuda", "cpu"]
    found = {entry["name"]: entry for entry in result.json["backends"]}
    for name, (_, message) in faults.items():
        assert found[name]["status"] == "unusable" and message in found[name]["reason"]
        assert message in result.err

    assert khub.json("target", "show", '{"kind": "llvm"}')["kind"] == "cpu"
    assert "ABI version 2" in khub("target", "show", "newer", status=1).err
    assert "ABI version 2" in khub("target", "kinds").err


@pytest.mark.parametrize("crash", ["abort()", "*(volatile int*)0 = 1"])
def test_a_plugin_that_crashes_on_a_library_is_named(compile_plugin, khub, crash):
    compile_plugin("sick", sick_plugin("sick", probe=crash))
    done = khub("inspect", f"{khub.env['KHUB_PLUGIN_PATH'].split(':')[-1]}", status=None)
    assert done.status < 0
    assert "khub-backend-sick.so` crashed in `inspect`" in done.err


AT_LOAD = "__attribute__((constructor)) static void start(void) { abort(); }\n"
OVERFLOW = "volatile char deep[999] = {1}; if (deep[0]) khub_backend_call(name, request)"
IN_A_THREAD = "pthread_t other; pthread_create(&other, NULL, NULL, NULL); pthread_join(other, NULL)"
CRASHES = {
    "crashed in `dlopen`": sick_plugin("sick") + AT_LOAD,
    "crashed in `khub_backend_abi_version`": sick_plugin("sick", version="(abort(), 1)"),
    "crashed in `inspect`": sick_plugin("sick", probe=OVERFLOW),
    "seems to have crashed, on another thread, in `inspect`": (
        "#include <pthread.h>\n" + sick_plugin("sick", probe=IN_A_THREAD)
    ),
    "called `exit` in `inspect`": sick_plugin("sick", probe="exit(0)"),
}


@pytest.mark.parametrize("words", CRASHES)
def test_a_plugin_is_named_however_it_ends_khub(compile_plugin, khub, words):
    compile_plugin("sick", CRASHES[words], "-pthread", "-Wno-nonnull")
    done = khub("inspect", khub.env["KHUB_PLUGIN_PATH"].split(":")[-1], status=None)
    assert done.status != 0
    assert f"khub-backend-sick.so` {words}" in done.err


def test_a_plugin_that_crashes_the_registry_is_named(compile_plugin, khub, tmp_path):
    compile_plugin("sick", sick_plugin("sick") + AT_LOAD)
    registry = Registry(tmp_path / "registry", env=khub.env).start()
    try:
        with pytest.raises(ConnectionError):
            registry.get("/")
    finally:
        registry.stop()
    assert "khub-backend-sick.so` crashed in `dlopen`" in registry.log


def test_a_probe_that_hangs_is_given_up_and_the_others_work(compile_plugin, khub, hardware):
    compile_plugin("hangs", sick_plugin("hangs", probe="for (;;) pause()"))
    env = {**hardware.nvidia(["9.0"]), "KHUB_PROBE_TIMEOUT": "4"}
    result = khub("target", "probe", "--json", env=env)
    assert [target["kind"] for target in result.json["targets"]] == ["cuda", "cpu"]
    assert "hangs: the probe gave no answer in 4 s" in result.err
    assert "whole seconds" in khub("target", "probe", env={"KHUB_PROBE_TIMEOUT": "x"}, status=2).err


def test_the_plugin_path_comes_before_khubs_own_folder(compile_plugin, khub):
    compile_plugin("cuda", sick_plugin("cuda"))
    (kind,) = khub.json("target", "kinds", "cuda")["kinds"]
    assert kind["device_type"] == 12
