"""What khub and other programs clear away, and what a running job or another user keeps."""

import contextlib
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import KHUB
from support.oversized_inputs import dependency_tree
from support.projects import depends_on

LATE = "import gelu.round, util.round; print(gelu.round.ROUND, util.round.ROUND)"
UPGRADE = [["update"], ["sync"], ["cache", "gc"]]
REMOVAL = [["remove", "acme/gelu", "--no-sync"], ["uninstall", "acme/gelu"], ["cache", "gc"]]


def release_both(project):
    project.release("acme/util")
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))


@contextlib.contextmanager
def paused(project, launcher, first, then):
    """A job that has run `first`. Calling the result lets it run `then`, and gives its output."""
    code = f"{first}; print(flush=True); input(); {then}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*launcher, "-c", code], env=project.env, cwd=project.cwd, **pipes
    ) as job:
        assert job.stdout.readline() == "\n"
        yield lambda: job.communicate("\n")[0].strip()


def run_all(project, commands):
    for command in commands:
        project(*command, status=None if command[0] == "uninstall" else 0)


@pytest.mark.parametrize("mode", ["cache", "copy"])
@pytest.mark.parametrize("change", [UPGRADE, REMOVAL], ids=["upgrade", "removal"])
def test_a_job_keeps_its_builds_until_it_ends(project, torch_venv, mode, change):
    release_both(project)
    project("add", "acme/gelu", "--link-mode", mode)
    release_both(project)
    with paused(project, [torch_venv.python], "import gelu, util", LATE) as finish:
        run_all(project, change)
        if change is REMOVAL:
            assert "No module named 'gelu'" in torch_venv.try_run("import gelu").stderr
        else:
            assert torch_venv.run(LATE) == "2 2"
        assert finish() == "0 0"

    run_all(project, [["sync"], ["cache", "gc"]])
    left = [*torch_venv.links.rglob("round.py"), *project.cache.rglob("round.py")]
    assert {path.read_text() for path in left} == ({"ROUND = 2\n"} if change is UPGRADE else set())
    assert not list(torch_venv.links.glob(".khub*"))
    assert (torch_venv.links / "gelu").exists() == (change is UPGRADE)


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_under_run_a_job_gets_its_build_even_if_it_imports_late(project, torch_venv, mode):
    release_both(project)
    project("add", "acme/gelu", "--link-mode", mode)
    release_both(project)
    late = "import gelu.round; print(gelu.round.ROUND)"
    with paused(project, [KHUB, "run", "--strict", "python"], "pass", late) as finish:
        run_all(project, UPGRADE)
        assert finish() == "0"


def test_old_plans_go_unless_a_job_has_them(project, torch_venv):
    dependency_tree(250)(project, project.hub)
    plans = project.home / ".cache/khub/plans"
    late = "import os; print(os.environ['KHUB_RUN_PLAN'])"
    with paused(project, [KHUB, "run", "--no-link", "python"], "pass", late) as finish:
        (plans / "old.json").write_text("{}")
        for plan in plans.iterdir():
            os.utime(plan, (1, 1))
        (plans / "new.json").write_text("{}")
        project("cache", "gc")
        held = Path(json.loads(finish())["file"])
    assert set(plans.iterdir()) == {held, plans / "new.json"}

    project.depend({})
    project("run", "true")
    assert list(plans.iterdir()) == [plans / "new.json"]


def test_hf_cache_prune_keeps_what_khub_has_until_gc_lets_go(project, torch_venv):
    old = project.release("acme/gelu")
    project("add", "acme/gelu")
    project.release("acme/gelu")
    project("install", "acme/gelu", "--upgrade", "--no-link", cwd=project.home)

    project.run(sys.executable, "-m", "huggingface_hub.cli.hf", "cache", "prune", "--yes")

    assert torch_venv.run("import gelu.round; print(gelu.round.ROUND)") == "0"
    project("remove", "acme/gelu")
    project("cache", "gc")
    assert not list(project.cache.glob(f"*/*/*{old}"))
    scan = "from huggingface_hub import scan_cache_dir as scan; print(scan().warnings)"
    assert project.run(sys.executable, "-c", scan).out == "[]\n"


@pytest.mark.parametrize(
    ("root", "gained"), [(0o2775, 0o075), (0o770, 0o070), (0o1777, 0o055), (0o755, 0)]
)
def test_a_shared_cache_decides_the_modes_below_it(project, torch_venv, root, gained):
    project.cache.mkdir()
    project.cache.chmod(root)
    for command in (["add", "acme/gelu"], ["update"], ["sync"]):
        release_both(project)
        project.run("sh", "-c", 'umask 077; exec "$@"', "sh", KHUB, *command)

    for path in project.cache.rglob("*"):
        expected = gained if path.is_dir() else gained & 0o066
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == expected, path
    for private in (project.cwd / "khub.lock", torch_venv.links / "gelu"):
        assert private.stat().st_mode & 0o077 == 0


def test_a_commit_without_a_pin_gets_one_when_its_branch_moves_on(project, torch_venv):
    old = project.release("acme/gelu")
    project("add", "acme/gelu")
    pin = project.cache / f"kernels--acme--gelu/refs/khub-{old}"
    pin.unlink()
    project.release("acme/gelu")
    (project.home / "second").mkdir()
    project("add", "acme/gelu", "--no-link", cwd=project.home / "second")
    assert pin.read_text() == old
