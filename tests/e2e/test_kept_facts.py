"""What khub learns in one run holds in the next, unless it was only a failure to find out."""

import json
import os

import pytest

from support.binaries import calling, library, needs_absent_library, provider
from support.builds import MACHINE, release_files
from support.cli import KHUB
from support.plain_hub import PlainHub
from support.projects import MI300X, depends_on
from support.user import CPU, cuda

STABLE = f"torch-stable-abi29-cpu-{MACHINE}-linux"


def loading(name, content):
    code = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {name!r}))\n"
    return {name: content, "__init__.py": code}


def test_a_lack_of_memory_is_an_error_and_not_a_verdict(user):
    helper = provider("libbig.so", "big")
    path = user.venv.site / "torch" / "lib" / "libbig.so"
    path.write_bytes(helper)
    os.truncate(path, 8 << 30)
    user.offer("acme/gelu", files=loading("_k.so", library(calling("big"), links=(helper,))))

    limited = user.khub.run("prlimit", f"--as={4 << 30}", KHUB, "install", "acme/gelu", status=1)

    assert "libbig.so" in limited.err
    assert user.install("acme/gelu")["verdict"] == "yes"


def test_a_library_that_is_loaded_by_its_path_may_have_another_pythons_tag(user):
    user.offer("acme/gelu", files=loading("_k.cpython-38-x86_64-linux-gnu.so", library()))
    assert user.install("acme/gelu")["verdict"] == "yes"
    user.venv.run("import gelu")


@pytest.mark.parametrize(
    "command", [["why", "acme/gelu"], ["info", "acme/gelu"], ["search", "gelu"]]
)
def test_a_yank_that_any_command_saw_holds_offline(user, command):
    commit = user.offer("acme/gelu")
    user.install("acme/gelu", "--no-link")
    yanks = [{"commit": commit, "variant": CPU, "reason": "wrong results"}]
    advisories = {"khub-advisories.json": json.dumps({"format": 1, "yanks": yanks})}
    user.hub.add("acme/gelu", advisories, "main")

    user.khub(*command, status=None)

    assert "wrong results" in user.khub("install", "acme/gelu", "--offline", status=3).err


def test_a_target_like_this_environment_goes_by_its_link_check(user):
    broken = release_files("gelu", [STABLE], files=loading("_k.so", needs_absent_library()))
    user.hub.add("acme/gelu", broken | release_files("gelu", [CPU]))
    user.khub("target", "add", "here", f"cpu,torch=2.13,machine={MACHINE}")

    assert user.khub.json("add", "acme/gelu")["kernels"][0]["variant"] == CPU

    assert user.khub.json("status")["kernels"][0]["targets"][0]["variant"] == CPU
    bundled = user.khub.json("bundle", "create", "-o", "all.tar.zst")["kernels"]
    assert [build["variant"] for build in bundled] == [CPU]


def test_targets_that_take_different_builds_leave_one_link(user):
    user.has_cuda_torch()
    user.offer("acme/gelu", {cuda("128"): ["9.0"], cuda("126"): ["7.0"]})
    user.khub("add", "acme/gelu", "--no-sync")
    sync = ["sync", "--target", "nvidia/h100", "--target", "nvidia/v100"]
    user.khub(*sync)

    assert [kernel["changed"] for kernel in user.khub.json(*sync)["kernels"]] == [False, False]
    assert user.khub.json("list")["kernels"][0]["variant"] == cuda("126")


def test_status_shows_an_environment_that_left_the_lock(user):
    user.offer("acme/gelu")
    user.khub("add", "acme/gelu")
    assert user.khub.json("status")["kernels"][0]["link"] == "ok"

    user.offer("acme/gelu", version=2)
    user.install("acme/gelu@2")

    assert user.khub.json("status")["kernels"][0]["link"] == "drifted"
    assert "`import gelu` gives `acme/gelu@2`" in user.khub("status").err


def test_a_locked_sync_fails_while_the_name_gives_another_kernel(user):
    user.offer("acme/gelu")
    user.offer("other/gelu")
    user.install("other/gelu")
    user.khub("add", "acme/gelu", "--no-sync")
    assert "gives `other/gelu`" in user.khub("sync", "--locked", status=6).err


def test_run_loads_no_commit_of_a_kernel_that_is_locked_for_other_machines(user):
    user.offer("acme/gelu", ["torch-cpu", "torch-rocm"])
    user.install("acme/gelu")
    user.khub("target", "add", "mi300x", MI300X)
    user.khub("add", "acme/gelu", "--target", "mi300x", "--no-sync")
    said = user.khub("run", "--locked", "--", "python", "-c", "import gelu", status=1).err
    assert "pins `acme/gelu` only for other machines" in said


@pytest.mark.parametrize("order", [1, -1])
def test_a_project_can_pin_a_kernels_dependency(user, order):
    old = user.offer("acme/base", files={"which.py": "old"})
    user.offer("acme/base", files={"which.py": "new"})
    user.offer("acme/gelu", metadata=depends_on("acme/base@1"))

    def commits_of_base():
        kernels = user.khub.json("sync", "--locked")["kernels"]
        return [kernel["commit"] for kernel in kernels if kernel["kernel"] == "acme/base"]

    for spec in [f"acme/base@rev:{old}", "acme/gelu"][::order]:
        user.khub("add", spec)
    assert commits_of_base() == [old]
    user.khub("update")
    user.khub("lock", "--check", "--offline")
    assert commits_of_base() == [old]

    user.khub("remove", "acme/base")
    assert commits_of_base() == [user.hub.repo("acme/base").branches["v1"]]


def test_a_pin_of_another_version_does_not_answer_a_dependency(user):
    user.offer("acme/base")
    second = user.offer("acme/base", version=2)
    user.offer("acme/gelu", metadata=depends_on("acme/base@1"))
    kernels = user.khub.json("add", f"acme/base@rev:{second}", "acme/gelu")["kernels"]
    assert len({one["commit"] for one in kernels if one["kernel"] == "acme/base"}) == 2


def test_another_hub_cannot_take_back_a_yank(user):
    commit = user.offer("acme/gelu")
    user.install("acme/gelu", "--no-link")
    yanks = [{"commit": commit, "variant": CPU, "reason": "wrong results"}]
    advisories = {"khub-advisories.json": json.dumps({"format": 1, "yanks": yanks})}
    user.hub.add("acme/gelu", advisories, "main")
    user.khub("info", "acme/gelu")

    with PlainHub() as other:
        other.add("acme/gelu", release_files("gelu", [CPU]))
        user.khub("info", "acme/gelu", "--hub", other.url)

    assert "wrong results" in user.khub("install", "acme/gelu", "--offline", status=3).err


def test_a_locked_sync_that_links_nothing_fails_while_an_old_commit_is_linked(user):
    user.offer("acme/gelu", [CPU, cuda()])
    user.khub("add", "acme/gelu")
    elsewhere = ["sync", "--locked", "--target", "nvidia/h100,torch=2.13,cuda=12.8"]
    user.khub(*elsewhere)

    user.offer("acme/gelu", [CPU, cuda()], files={"new.py": ""})
    user.khub("update")

    assert "a commit that is not locked" in user.khub(*elsewhere, status=6).err
    user.khub(*elsewhere, "--no-link")


def test_status_shows_a_link_whose_dependency_left_the_lock(user):
    user.offer("acme/base")
    user.offer("acme/gelu", metadata=depends_on("acme/base@1"))
    user.khub("add", "acme/gelu")
    user.offer("acme/base", files={"new.py": ""})
    user.khub("update", "acme/base")

    links = {one["kernel"]: one["link"] for one in user.khub.json("status")["kernels"]}

    assert links["acme/gelu"] == "drifted"


def test_a_locked_build_that_lacks_a_required_signer_is_fetched_once(user, author):
    private, public, _ = author.new_key("ours")
    author.build(["torch-cpu"]).publish("--key", private)
    user.offer("acme/gelu")
    user.khub("add", "acme/gelu", "--no-sync")
    rule = f'{{ kernels = "acme/*", key = "{public}", required = true }}'
    user.khub.write_config(f"[trust]\nsigners = [{rule}]\n")
    assert user.khub.json("sync")["kernels"][0]["variant"] == "torch-cpu"

    user.hub.requests.clear()
    user.khub("sync")

    assert user.hub.requests == []
    assert user.khub.json("status")["kernels"][0]["targets"][0]["variant"] == "torch-cpu"
