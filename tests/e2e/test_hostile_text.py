"""A hub's text never reaches the terminal as a control sequence, or Python as code."""

import json
import re

import pytest

from support.builds import release_files
from support.caches import TARGET, add_kernel, install_words, write_project
from support.crafted_libraries import DT_NEEDED, DT_STRTAB, elf
from support.http_server import Response
from support.terminal import Terminal

# ESC, BEL, a carriage return, DEL, the one-character CSI, and an override of the text's direction.
CONTROLS = "\x1b]0;x\x07\r\x7f\x9b31m\u202e"
MARK = "hostile"
TEXT = MARK + CONTROLS
# What git and the Hub allow in a name.
NAME = MARK + "\x9b31m\u202e"
OWN_SEQUENCES = re.compile(r"\x1b\[(1;3[136]m|0m|J|\dA)|\r\n|\r(?=\x1b\[J)")


def shown(khub, *arguments):
    """What the command writes to a terminal, as text and as JSON; fails on a foreign control."""
    texts = []
    for form in ("--verbose", "--json"):
        with Terminal(khub, *arguments, form) as terminal:
            assert terminal.wait() >= 0
        texts.append(OWN_SEQUENCES.sub("", terminal.shown.decode()))
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", texts[-1])
    return "".join(texts)


@pytest.fixture
def hub(plain_hub, khub):
    khub.use_hub(plain_hub.url, plain_hub.token)
    return plain_hub


@pytest.fixture
def kernel(hub, khub):
    """Has such text wherever a repository can."""
    library = elf({DT_STRTAB: TEXT.encode() + b"\0"}, [(DT_NEEDED, 0)])
    described = {"license": TEXT, "upstream": TEXT, "python-depends": [TEXT]}
    unfit = {
        "backend": {"type": "cuda", "archs": [TEXT]},
        "khub": {"requires": {"type": "Feature", "value": TEXT}, "floors": {TEXT: "1"}},
    }
    files = {
        **release_files("gelu", ["torch-cpu"], files={f"{NAME}.py": ""}, metadata=described),
        **release_files("gelu", ["torch-cuda"], files={"a.so": library}, metadata=unfit),
        f"build/{NAME}/a.py": "",
    }
    commit = hub.add("acme/gelu", files)
    hub.add("acme/gelu", files, branch=NAME)
    yanks = [{"commit": commit, "variant": "torch-cuda", "reason": TEXT}]
    advisories = json.dumps({"format": 1, "yanks": yanks})
    hub.add("acme/gelu", {"khub-advisories.json": advisories}, branch="main")
    hub.repo("acme/gelu").info |= {"description": TEXT, "summary": TEXT, "tags": [TEXT]}
    (khub.cwd / "a.so").write_bytes(library)


def test_a_kernels_text_is_escaped_by_every_command_that_shows_it(kernel, khub, environments):
    python = ("--python", environments.with_torch("2.13.0").path)
    write_project(khub.cwd, "gelu")
    with (khub.cwd / "khub.toml").open("a") as project:
        project.write('[targets]\ngpu = "nvidia/h100,torch=2.13,cuda=13.0"\n')
    for command in [
        ("info", "acme/gelu"),
        ("why", "acme/gelu", "--target", "gpu"),
        ("install", "acme/gelu", *python),
        ("install", "acme/gelu", "--target", "gpu"),
        ("inspect", "a.so"),
        ("search", "gelu"),
    ]:
        assert MARK in shown(khub, *command), command

    (khub.cwd / "khub.toml").write_text(f'[dependencies]\n"acme/gelu".revision = "{NAME}"')
    for command in [
        ("lock",),
        ("sync", *python),
        ("list", *python),
        ("export",),
    ]:
        assert MARK in shown(khub, *command), command
    for command in [
        "status",
        "audit",
        "update",
        "verify",
        "doctor",
        "cache list",
        "cache verify",
        "cache gc",
    ]:
        shown(khub, *command.split(), *python)


@pytest.mark.parametrize(
    "answer",
    [
        Response.of_json({"error": TEXT}, 400),
        Response(400, headers={"X-Error-Message": TEXT.replace("\r", "")}),
    ],
    ids=["body", "header"],
)
def test_a_hubs_refusal_is_escaped(hub, khub, answer):
    hub.fail("*", answer, times=None)
    for command in [install_words(), ("search", "a"), ("auth", "whoami")]:
        assert MARK in shown(khub, *command), command


def test_an_account_a_listing_and_a_redirect_are_escaped(hub, khub):
    add_kernel(hub)
    khub.use_hub(hub.url, hub.add_token("hf_other", TEXT, orgs=[TEXT]))
    assert MARK in shown(khub, "auth", "whoami")

    hub.fail("tree", Response.of_json([{"type": "file", "path": TEXT}]), times=2)
    assert MARK in shown(khub, *install_words())

    hub.add("acme/gelu", {"kernel-status.toml": f"kind = {json.dumps(TEXT)}"}, branch="main")
    assert MARK in shown(khub, *install_words())


def test_a_registry_escapes_what_its_clients_send(registry):
    registry.publish("acme/gelu", {"a.py": ""})
    registry.post("/api/kernels/acme/gelu/branch/hostile%C2%9B31m", {}, status=None)
    registry.get("/hostile%1B%5B31m%C2%9B", None, headers={"User-Agent": "hostile\x1b[31m\x9b"})
    for text in (registry.log, registry.admin("audit"), registry.admin("audit", "--json")):
        assert not re.search("[\x1b\x7f-\x9f]", text)
    assert MARK in registry.log


def test_the_python_that_khub_writes_is_the_same_for_any_kernel(hub, khub, environments):
    code = "'''\"\"\"\nraise SystemExit('hostile')\n"
    described = {
        "name": "'\"+exit()#",
        "id": "'\"+exit()#",
        "license": code,
        "python-depends": [code],
    }
    revision = "'\"+exit()#"
    hub.add("acme/gelu", release_files("gelu", ["torch-cpu"]))
    hub.add("acme/gelu", release_files("gelu", ["torch-cpu"], metadata=described), branch=revision)

    written = []
    for spec in ("acme/gelu", f"acme/gelu@rev:{revision}"):
        venv = environments.with_torch("2.13.0")
        khub("install", spec, *TARGET, "--python", venv.path)
        programs = [path for path in venv.site.parent.rglob("*") if path.suffix in (".py", ".pth")]
        written.append({path.relative_to(venv.site.parent): path.read_bytes() for path in programs})
        assert venv.run("import gelu; print(gelu.VARIANT)") == "torch-cpu"
    # Only an id of the usual form gets the module by which pickles find the kernel.
    (finder,) = written[0].keys() - written[1].keys()
    assert finder.name.startswith("_gelu_cpu_") and b"__import__('gelu')" in written[0].pop(finder)
    assert written[0] == written[1]
