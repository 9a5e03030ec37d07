"""A folder's name may hold any bytes, and JSON may not."""

import os

import pytest

LATIN_1 = os.fsdecode(b"caf\xe9")


def test_json_gives_the_path_as_python_spells_it(khub):
    cache = khub.cwd / LATIN_1
    assert khub.json("cache", "dir", "--cache", cache)["path"] == str(cache)


@pytest.mark.parametrize("variant", ["torch-universal", "torch-cpu"])
def test_such_a_cache_is_refused_as_bad_input(project, torch_venv, variant):
    project.release("acme/gelu", [variant])
    done = project("install", "acme/gelu", "--cache", project.cwd / LATIN_1, status=2)
    assert "caf\\xe9" in done.err and "is not UTF-8" in done.err


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_such_a_project_and_environment_work(project, environments, mode):
    project.release("acme/gelu")
    # The `venv` module cannot make an environment in such a folder, but one can be moved there.
    venv = environments.empty(project.cwd / "plain" / "venv")
    venv.add_torch("2.13.0+cpu")
    project.cwd = (project.cwd / "plain").rename(project.cwd / LATIN_1)
    venv.path = project.cwd / "venv"
    venv.python = venv.path / "bin" / "python"
    project.env["KHUB_PYTHON"] = str(venv.path)

    project("add", "acme/gelu", "--link-mode", mode)
    project("cache", "gc")
    assert venv.run("import gelu; print(gelu.VERSION)") == "1"
    assert project("run", "--", "python", "-c", "import gelu; print(gelu.VERSION)").out == "1\n"
    assert "\ufffd" not in str([project.json(command) for command in ("list", "status", "sync")])
    project("remove", "acme/gelu")
    assert venv.try_run("import gelu").returncode != 0
