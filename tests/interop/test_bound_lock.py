"""After `khub sync`, `kernels` answers from the lock in any Python of the environment."""

import shutil

import pytest

from support.cli import BUILD
from support.projects import CPU, H100, depends_on

ROUND = "import kernels; print(kernels.get_kernel('acme/gelu', version=1).ROUND)"
NEWER = "2"
SOURCE = {"__init__.py": "from .round import ROUND\n"}


@pytest.fixture
def venv(project, environments):
    """Has `acme/gelu` locked at round 0, while the hub has a newer one."""
    venv = environments.with_kernels()
    project.env["KHUB_PYTHON"] = str(venv.path)
    project.release("acme/gelu", ["torch-cpu"], files=SOURCE)
    project("add", "acme/gelu")
    project.release("acme/gelu", ["torch-cpu"], files=SOURCE)
    return venv


def test_an_isolated_python_gets_the_locked_build_with_no_request(project, venv):
    code = f"""{ROUND}
import gelu
assert kernels.get_kernel("acme/gelu", revision="v1") is gelu
assert kernels.has_kernel("acme/gelu", version=1)
"""
    before = len(project.hub.requests)
    done = project.run(venv.python, "-I", "-c", code, cwd="/")
    assert (done.out, done.err) == ("0\n", "")
    assert len(project.hub.requests) == before

    assert project.run(venv.python, "-c", ROUND, env={"KHUB_NO_HOOK": "1"}).out == f"{NEWER}\n"
    project("update")
    assert venv.run(ROUND) == "0"
    project("sync")
    assert venv.run(ROUND) == NEWER


def test_the_hook_imports_nothing_and_goes_with_the_last_kernel(project, venv):
    listing = "import sys; print(sorted(sys.modules))"
    with_hook = venv.run(listing)
    project("remove", "acme/gelu")
    assert not venv.links.exists() and not (venv.site / "khub.pth").exists()
    # Some Pythons import a codec to read any `.pth` file.
    (venv.site / "other.pth").write_text("# nothing\n")
    assert venv.run(listing) == with_hook


def test_a_removed_kernel_is_no_longer_bound(project, venv):
    project.release("acme/other", ["torch-cpu"], files=SOURCE)
    project("add", "acme/other")
    project("remove", "acme/gelu")
    assert project.run(venv.python, "-c", ROUND).out == f"{NEWER}\n"
    assert venv.run(ROUND.replace("gelu", "other")) == "0"
    project("sync", "--check")


def test_a_kernel_whose_name_is_taken_is_bound_too(project, venv):
    project.release("acme/json", ["torch-cpu"], files=SOURCE)
    project("add", "acme/json")
    assert venv.run(ROUND.replace("gelu", "json")) == "0"
    code = "import khub; print(khub.load('acme/json').ROUND)"
    assert venv.run(code, {"PYTHONPATH": BUILD / "lib/khub/python"}) == "0"
    project("sync", "--check")


def test_a_kernel_for_other_machines_is_refused(project, venv):
    project.release("acme/fused", {"torch-cuda": None})
    project.depend({"acme/fused": '{ version = 1, targets = ["h100"] }'}, h100=H100, cpu=CPU)
    project("sync")
    assert "only for other machines" in venv.try_run(ROUND.replace("gelu", "fused")).stderr


def test_copies_are_bound_after_the_environment_moves_and_the_cache_goes(project, venv):
    project.release("acme/top", ["torch-cpu"], files=SOURCE, metadata=depends_on("acme/gelu@1"))
    project("add", "acme/top", "--link-mode", "copy")
    shutil.rmtree(project.cache)
    moved = venv.path.rename(venv.path.with_name("moved"))
    project("sync", "--check", "--python", moved)
    assert project.run(moved / "bin/python", "-c", ROUND.replace("gelu", "top")).out == "0\n"


def test_of_two_projects_in_one_environment_both_bind_and_the_last_decides(
    project, elsewhere, venv
):
    elsewhere.env["KHUB_PYTHON"] = str(venv.path)
    elsewhere.release("acme/other", ["torch-cpu"], files=SOURCE)
    elsewhere("add", "acme/gelu", "acme/other")
    assert venv.run(ROUND) == NEWER
    project("sync")
    assert venv.run(ROUND) == venv.run(ROUND.replace("gelu", "other")) == "0"

    elsewhere("remove", "acme/other")
    assert venv.run(ROUND) == "0"

    shutil.rmtree(elsewhere.cwd)
    project("sync")
    assert len(list(venv.links.glob("_khub_hook/plans/*"))) == 1


def test_a_deleted_projects_lock_holds_until_its_link_is_replaced(project, venv):
    for name in ("khub.toml", "khub.lock"):
        (project.cwd / name).unlink()
    assert venv.run(ROUND) == "0"
    project("install", "acme/gelu", "--upgrade")
    assert project.run(venv.python, "-c", ROUND).out == f"{NEWER}\n"


def test_the_lock_outlives_the_copy_that_it_named(project, venv):
    project("sync", "--link-mode", "copy")
    project("install", "acme/gelu", "--upgrade", "--link-mode", "cache")
    assert venv.run(ROUND) == "0"


def test_a_notebook_is_told_to_restart_once(project, torch_venv):
    project.release("acme/gelu")
    said = [project("install", "acme/gelu", env={"JPY_PARENT_PID": 1}).err for _ in range(2)]
    assert ["Restart the notebook" in text for text in said] == [True, False]


def test_khub_run_keeps_its_own_rules(project, venv):
    project.release("acme/other", ["torch-cpu"], files=SOURCE)
    for flags in ([], ["-I"]):
        command = ["python", *flags, "-c", ROUND.replace("gelu", "other")]
        assert "loads nothing else" in project("run", "--strict", *command, status=1).err


@pytest.mark.parametrize(
    "damage", ["_khub_hook/__init__.py", "_khub_hook/_run.py", "_khub_hook/plans/*/plan.json", ""]
)
def test_a_damaged_hook_stops_nothing_and_is_repaired(project, venv, damage):
    if damage:
        next(venv.links.glob(damage)).write_text("{ broken")
    else:
        shutil.rmtree(venv.links)
    assert venv.try_run("pass").stderr == ""
    done = venv.try_run("import kernels")
    assert done.returncode == 0 and "khub.lock is not applied" in done.stderr
    project("sync", "--check", status=6)
    project("sync")
    assert venv.run(ROUND) == "0"


def test_a_torn_startup_file_stops_nothing_and_is_repaired(project, venv):
    file = venv.site / "khub.pth"
    file.write_text(file.read_text()[:-40])
    assert venv.run("print(1)") == "1"
    project("sync", "--check", status=6)
    project("sync")
    assert venv.run(ROUND) == "0"
