"""Every command, and libkhub, names the same build or the same refusal.

The cases are drawn from a seed. ONE_ANSWER_SEEDS=1000-2000 runs others.
"""

import json
import os
import random
import sys

import pytest

from support.binaries import needs_absent_library
from support.builds import MACHINE, build_files, write_files
from support.cli import Khub
from support.ffi import CPU_BUILD as FFI
from support.ffi import CUDA_BUILD as FFI_CUDA
from support.ffi import LIBKHUB, OPS, RUNTIME, kernel_library
from support.user import CPU, cuda

FIRST, LAST = map(int, os.environ.get("ONE_ANSWER_SEEDS", "0-60").split("-"))
# The newest release fits nowhere, and has an unsigned build for another machine.
RARE_SEEDS = [1020, 1260]
STABLE = f"torch-stable-abi29-cpu-{MACHINE}-linux"
# For each machine: its `--target`, and the builds that may be drawn for it.
MACHINES = {
    "torch": (None, [CPU, STABLE, "torch-cpu", CPU.replace("213", "212"), cuda()]),
    "tvm-ffi": (None, [FFI, FFI.replace("01", "02"), FFI_CUDA]),
    "h100": ("nvidia/h100,torch=2.13,cuda=12.8", [cuda(), cuda("126"), "torch-cuda", CPU]),
    "t4": ("nvidia/t4,torch=2.13,cuda=12.8", [cuda(), cuda("126"), cuda("130")]),
}
POLICIES = [
    "",
    "",
    'publishers = ["stranger"]',
    'signers = [{ kernels = "acme/*", key = "KEY", required = true }]',
    'signers = [{ kernels = "*/base", key = "KEY", required = true }]',
    'deny = [{ kernels = "*/gelu", variant = "*cxx11*" }]',
    'deny = [{ kernels = "*/base" }]',
]
OPEN = """
import ctypes, sys
khub, kernel = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
khub.khub_kernel_path.restype = ctypes.c_char_p
if khub.khub_kernel_open(sys.argv[2].encode(), None, ctypes.byref(kernel)) == 0:
    print(khub.khub_kernel_path(kernel).decode())
else:
    khub.khub_last_error.restype = ctypes.c_char_p
    print(khub.khub_last_error().decode())
"""


class Case:
    """A hub with `gelu` and its possible dependency, a machine, a policy and a cache."""

    def __init__(self, seed, folder, hub, environments, hardware):
        self.random = random.Random(seed)
        self.folder, self.hub, self.environments = folder, hub, environments
        self.variables = hardware.none()
        self.machine = self.random.choice(list(MACHINES))
        self.target, self.variants = MACHINES[self.machine]
        self.needs_download_to_know = False
        self.author = Khub(folder / "author")
        self.author("key", "generate", "acme")
        self.base = self.draw_kernel("base", 1, [None])
        self.gelu = self.draw_kernel("gelu", 3, [None, None, self.base, "acme/absent"])
        self.policy = self.random.choice(POLICIES).replace("KEY", f"{self.author.cwd}/acme.pub")

    def chance(self, share):
        return self.random.random() < share

    def draw_kernel(self, name, most_versions, dependencies):
        owner = "stranger" if self.chance(0.15) else "acme"
        repo, yanks = f"{owner}/{name}", []
        for version in range(1, self.random.randint(1, most_versions) + 1):
            variants = self.random.sample(self.variants, self.random.randint(2, 3))
            files = {}
            for variant in variants:
                build = self.draw_build(name, variant, version, self.random.choice(dependencies))
                files |= {f"build/{variant}/{path}": data for path, data in build.items()}
            commit = self.hub.add(repo, files, f"v{version}", trusted=owner == "acme")
            yanks += [
                {"commit": commit, "variant": variant, "reason": "wrong results"}
                for variant in variants
                if self.chance(0.1)
            ]
        advisories = {"khub-advisories.json": json.dumps({"format": 1, "yanks": yanks})}
        self.hub.add(repo, advisories, "main", trusted=False)
        return repo

    def draw_build(self, name, variant, version, dependency):
        files = {"_probe.so": kernel_library(), "_ops.py": OPS} if variant == FFI else {}
        if variant in (CPU, STABLE, FFI) and self.chance(0.25):
            files = {"_probe.so": needs_absent_library(), "_ops.py": OPS}
            self.needs_download_to_know = True
        archs = self.random.choice([["7.5", "9.0"], ["9.0"], ["7.5"], None])
        depends = [{"repo-id": dependency, "version": 1}] if dependency else []
        build = build_files(
            name,
            variant,
            version,
            archs if "-cu1" in variant else None,
            files,
            {"kernel-depends": depends},
        )
        if self.chance(0.75):
            place = write_files(self.folder / f"{name}{version}{variant}" / variant, build)
            self.author("sign", place, "--key", "acme.key")
            build = {path.name: path.read_bytes() for path in place.iterdir()}
        return build

    def user(self, name, policy):
        """Someone with an environment of their own, and the cache that all share."""
        user = Khub(self.folder / name).use_hub(self.hub.url)
        is_ffi = self.machine == "tvm-ffi"
        venv = (
            self.environments.real("apache-tvm-ffi") if is_ffi else self.environments.with_torch()
        )
        user.env |= self.variables | venv.variables | {"HF_HUB_CACHE": self.folder / "cache"}
        user.env |= {"KHUB_TARGET": self.target, "KHUB_TVM_FFI": RUNTIME}
        user.write_config(f"[trust]\n{policy}\n")
        return user


def answer_of(result, kernel, read):
    """The version and the variant, or the exit status."""
    if result.status != 0:
        return result.status
    [entry] = [one for one in read(result.json) if one["kernel"] == kernel]
    return entry["version"], entry["variant"]


def ask(user, kernel, *command):
    result = user(*command, "--json", status=None)
    readers = {
        "why": lambda answer: [{**answer, "variant": answer["chosen"]}],
        "status": lambda answer: [one | one["targets"][0] for one in answer["kernels"]],
    }
    return answer_of(result, kernel, readers.get(command[0], lambda answer: answer["kernels"]))


def assert_lookers_agree(user, kernel, expected):
    assert ask(user, kernel, "why", kernel) == expected
    found = ask(user, kernel, "search", "gelu")
    assert found[1] is None if isinstance(expected, int) else found == expected


@pytest.mark.parametrize("seed", [*range(FIRST, LAST), *RARE_SEEDS])
def test_all_commands_agree(seed, tmp_path, plain_hub, environments, hardware):
    case = Case(seed, tmp_path, plain_hub, environments, hardware)
    kernel = case.gelu
    if case.chance(0.5):
        case.user("careless", "")("install", kernel, "--trust", status=None)
    user = case.user("user", case.policy)

    before = None if case.needs_download_to_know else ask(user, kernel, "why", kernel)
    expected = ask(user, kernel, "install", kernel, "--upgrade")

    assert before in (None, expected)
    assert_lookers_agree(user, kernel, expected)
    if case.machine == "tvm-ffi" and not isinstance(expected, int):
        opened = user.run(sys.executable, "-c", OPEN, LIBKHUB, kernel).out.strip()
        commit = plain_hub.repo(kernel).branches[f"v{expected[0]}"]
        assert opened.endswith(f"{commit}/build/{expected[1]}")

    team = case.user("team", case.policy)
    assert ask(team, kernel, "add", kernel) == expected
    if not isinstance(expected, int):
        assert ask(team, kernel, "sync", "--locked") == expected
        assert ask(team, kernel, "status") == expected
        assert ask(team, kernel, "bundle", "create", "-o", "all.tar.zst") == expected
        team.env |= case.user("far", "").env | {"HOME": team.home, "HF_HUB_CACHE": tmp_path / "far"}
        team("bundle", "import", "all.tar.zst")
        assert ask(team, kernel, "sync", "--locked", "--offline") == expected
