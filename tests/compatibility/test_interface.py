"""No command, option, exit code or JSON field goes away. See docs/compatibility.md."""

import json
import re
import shlex

from support.accepted import assert_file_holds
from support.binaries import calling, library, provider
from support.builds import write_files
from support.cli import DEAD_HUB, ROOT
from support.command_tree import assert_parses, command_of, help_pages, options_of
from support.user import CPU
from support.wheel_indexes import pure

GOLDEN = ROOT / "tests/golden"
PROMISED_LINES = [
    shlex.split(line) for line in (GOLDEN / "command-lines.txt").read_text().splitlines()
]
EXIT_CODES = {
    "failure": 1,
    "io": 1,
    "usage": 2,
    "invalid_input": 2,
    "not_found": 3,
    "no_matching_build": 3,
    "link_check": 3,
    "network": 4,
    "unauthorized": 4,
    "offline": 4,
    "integrity": 5,
    "untrusted": 5,
    "publish_check": 5,
    "lock_outdated": 6,
    "yanked": 7,
}
# Two hand over to another program, and `test` needs real Torch: see e2e/test_kernel_tests.py.
WITHOUT_FROZEN_JSON = {"khub run", "khub serve", "khub test"}
H100 = "nvidia/h100,torch=2.13,cuda=13.0"
# An author, then a user. Each command succeeds, but for those that name their exit status.
SESSION = f"""
new acme/relu --framework python
migrate relu --edition 6
build relu
build relu --backend cuda
build relu --release --dry-run
build relu --release
build relu --release --verify ./relu/build
check relu
key generate acme
sign relu --key acme.key
verify --file relu/build/torch-cpu/metadata.json --key acme.pub
auth login
auth whoami
publish relu
search relu
info acme/relu
why acme/relu
inspect acme/compiled
install acme/relu
list
verify
3 verify --import
scan
pick p --find-links wheels
1 doctor
cache dir
cache list
cache verify
uninstall acme/relu
add acme/relu
target add h100 {H100}
lock
update
sync
status
sync --check
outdated
export
export --format cyclonedx
export --format oci -o image
export --format wheel
bundle create -o k.tar.zst
bundle import k.tar.zst
yank acme/relu@1 --variant torch-cuda --reason wrong
7 audit
target remove h100
remove acme/relu
cache gc
auth logout
target probe
target show {H100}
target list h100
target kinds cuda
3 target match --target {H100} '{{"type": "FalsePred"}}'
catalog list
catalog show flash-attn
catalog check
2 install a@v2
"""


def test_every_promised_command_line_parses(khub):
    for words in PROMISED_LINES:
        assert_parses(khub, words, "command-lines.txt")


def test_every_command_and_option_is_promised():
    promised = {(command_of(words), word) for words in PROMISED_LINES for word in words}
    missing = []
    for command in help_pages():
        uses = {word for one, word in promised if f"{one} ".startswith(f"{command} ")}
        wanted = {command.split()[-1], *options_of(command)} - {"-h", "--help"}
        missing += [f"{command}: {word}" for word in sorted(wanted - uses)]
    assert missing == [], "add a line for each to tests/golden/command-lines.txt"


def test_each_kind_of_failure_keeps_its_code_and_exit_status(user):
    khub, seen = user.khub, {}

    def fail(code, *arguments, **options):
        seen[code] = EXIT_CODES[code]
        assert khub.json(*arguments, status=seen[code], **options)["error"]["code"] == code

    needs_more = library(calling("absent"), links=(provider("libabsent.so.1", "absent"),))
    user.offer("acme/unlinkable", files={"_ops.so": needs_more})
    user.offer("acme/gpu-only", ["torch-cuda"])
    user.offer("acme/damaged", metadata={"digest": {"algorithm": "sha256", "files": {}}})
    user.offer("stranger/gelu", trusted=False)
    commit = user.offer("acme/gelu")
    broken = write_files(khub.home / "plugins", {"khub-backend-cpu.so": "no library"})
    write_files(khub.cwd, {"file": "", f"build/{CPU}/_ops.so": "no library"})

    fail("failure", "install", "acme/gelu", env={"KHUB_PLUGIN_PATH": broken})
    fail("io", "key", "generate", "file/key")
    fail("usage", "nonsense")
    fail("invalid_input", "install", "acme/gelu@v1")
    fail("not_found", "install", "acme/absent")
    fail("no_matching_build", "install", "acme/gpu-only")
    fail("link_check", "install", "acme/unlinkable")
    fail("network", "install", "acme/gelu", "--hub", DEAD_HUB, env={"KHUB_HTTP_RETRIES": 0})
    fail("unauthorized", "auth", "whoami", env={"KHUB_TOKEN": "wrong"})
    fail("offline", "install", "acme/gelu", "--offline")
    fail("integrity", "install", "acme/damaged")
    fail("untrusted", "install", "stranger/gelu")
    fail("publish_check", "publish", "--repo-id", "acme/false", "--branch", "v1", "--strict")
    write_files(khub.cwd, {"khub.toml": '[dependencies]\n"acme/gelu" = 1\n'})
    fail("lock_outdated", "sync", "--locked")
    khub("lock")
    khub("yank", f"acme/gelu@rev:{commit}", "--reason", "wrong", env={"KHUB_TOKEN": user.hub.token})
    fail("yanked", "audit")
    assert seen == EXIT_CODES


def test_the_manual_has_these_exit_codes():
    rows = re.findall(r"(?m)^\| (\d) \|([^|]*)\|", (ROOT / "docs/scripting.md").read_text())
    listed = {code: int(status) for status, codes in rows for code in re.findall(r"\w+", codes)}
    assert listed == EXIT_CODES


def test_the_json_fields_of_the_manual_exist():
    promised = (GOLDEN / "json-fields.txt").read_text()
    table = (ROOT / "docs/scripting.md").read_text()
    rows = re.findall(r"(?m)^\| (`[a-z].*?) \| (.*) \|$", table)
    assert len(rows) > 10
    for commands, text in rows:
        names = re.findall(r"`(.*?)`", commands)
        paths = re.findall(rf"(?m)^khub (?:{'|'.join(names)}) (\S+)", promised)
        known = set(re.findall(r"\w+", " ".join(paths + names)))
        assert set(re.findall(r"`(\w+)`", text)) <= known, commands


def fields_of(value, path):
    """`.kernels[].version: int`, and no type for a null. What depends on the CPU is left out, and
    so is the data of a catalog's entry."""
    if isinstance(value, dict):
        for key, member in value.items():
            if not key.startswith("feature.") and key not in ("model", "entry"):
                yield from fields_of(member, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}: list"
        for item in value:
            yield from fields_of(item, f"{path}[]")
    else:
        yield path if value is None else f"{path}: {type(value).__name__}"


def test_json_keeps_its_fields(user, hardware, registry):
    khub = user.khub
    khub.env.update(hardware.nvidia(["9.0"]), HF_TOKEN=user.hub.token, KHUB_BACKEND="cpu")
    user.offer("acme/compiled", files={"_ops.so": library(calling("gettid"))})
    pure("p-1.0").write(khub.cwd / "wheels")
    found, covered = set(), set()
    for line in SESSION.strip().splitlines():
        words = shlex.split(line)
        status = int(words.pop(0)) if words[0].isdigit() else 0
        covered.add(command := command_of(["khub", *words]))
        found |= set(fields_of(khub.json(*words, status=status), f"{command} "))
    for command in ("token create", "token list", "audit"):
        options = ["--admin"] if command == "token create" else []
        output = json.loads(registry.admin(command, "--json", *options))
        found |= set(fields_of(output, f"khub-registry {command} "))
    commands = {name for name in help_pages() if name.startswith("khub ")}
    groups = {name.rpartition(" ")[0] for name in commands}
    assert commands - groups - covered == WITHOUT_FROZEN_JSON, "add a new command to SESSION"

    file = GOLDEN / "json-fields.txt"
    promised = set(file.read_text().splitlines())
    untyped = {field.partition(":")[0] for field in found}
    assert sorted(promised - found - untyped) == [], "these are gone, or have another type"
    assert_file_holds(file, "".join(f"{field}\n" for field in sorted(found)))
