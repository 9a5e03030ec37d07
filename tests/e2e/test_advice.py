"""What khub says where the cause lies outside the command: the cache, the network, `kernels`."""

import sys

import pytest

from support.cli import DEAD_HUB

DOWNLOAD = """
from huggingface_hub import snapshot_download
snapshot_download("acme/gelu", repo_type="kernel", revision="v1")
"""


@pytest.mark.parametrize("command", [["install", "acme/gelu"], ["sync"]])
@pytest.mark.parametrize("harm", [None, "changed", "missing"])
def test_offline_a_cache_that_python_filled_serves_if_it_verifies(user, command, harm):
    user.offer("acme/gelu", files={"weights.bin": b"\0" * 64, "extra.py": "x = 1"})
    (user.khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    user.khub("lock")
    user.khub.run(sys.executable, "-c", DOWNLOAD)
    [extra] = user.khub.cache.glob("*/snapshots/*/build/*/extra.py")
    if harm == "changed":
        extra.resolve().write_text("x = 2")
    elif harm == "missing":
        extra.unlink()

    status = user.khub(*command, "--offline", status=None).status

    assert status in ((4, 5) if harm else (0,))
    assert (user.venv.try_run("import gelu").returncode == 0) == (harm is None)


def test_offline_a_cache_that_python_filled_and_nothing_vouches_for_is_explained(user):
    command = ["install", "acme/gelu"]
    user.offer("acme/gelu", metadata={"digest": None})
    (user.khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    user.khub("lock")
    user.khub.run(sys.executable, "-c", DOWNLOAD)

    error = user.khub.json(*command, "--offline", status=4)["error"]
    assert "is in the cache, but is not verified" in error["message"]
    assert "with a hub in reach, which reuses the files" in error["hint"]

    user.hub.requests.clear()
    user.khub(*command)
    assert user.code_downloads() == []
    user.khub(*command, "--offline")


@pytest.mark.parametrize(
    "installed, stated, warns",
    [
        ("0.19.3", "0.20.0", True),
        ("0.9.0", "0.19", True),
        ("0.20.0.dev0", "0.20.0", False),
        ("0.21.0", "0.20.0", False),
        (None, "0.20.0", False),
        ("0.19.3", "--index-url=x", False),
        ("0.19.3", 20, False),
    ],
)
def test_a_kernels_package_that_is_too_old_for_a_build_is_named(user, installed, stated, warns):
    user.offer("acme/gelu", metadata={"kernels-minver": stated})
    if installed:
        user.venv.add_package("kernels", installed)
    said = user.khub("install", "acme/gelu").err
    if warns:
        assert f"needs `kernels` {stated} or newer, and this environment has {installed}" in said
        assert f"install 'kernels>={stated}'" in said
    else:
        assert said == ""


def test_an_unreachable_hub_suggests_the_way_of_an_air_gap(user):
    user.offer("acme/gelu")
    (user.khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    user.khub("lock")
    user.khub.use_hub(DEAD_HUB).env["KHUB_HTTP_RETRIES"] = "0"
    assert "`khub bundle import FILE`" in user.khub.json("sync", status=4)["error"]["hint"]
    assert "`--offline` checks" in user.khub.json("audit", status=4)["error"]["hint"]


def test_a_kept_build_that_is_not_linked_says_so(user):
    user.offer("acme/gelu")
    user.khub("install", "acme/gelu", "--no-link")
    assert "in the cache, not linked" in user.khub("install", "acme/gelu", "--no-link").out
    user.khub("install", "acme/gelu")
    assert "not linked" not in user.khub("install", "acme/gelu").out
