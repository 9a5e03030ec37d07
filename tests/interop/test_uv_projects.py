"""khub inside a project of the real uv."""

import json
import sys
from pathlib import Path

import pytest

from support.builds import write_files
from support.cli import DEAD_HUB

UV = Path(sys.executable).with_name("uv")
PYPROJECT = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.9"\n'
WORKSPACE = '[tool.uv.workspace]\nmembers = ["packages/*"]\nexclude = ["packages/apart"]\n'


@pytest.fixture
def uv(project):
    del project.env["KHUB_PYTHON"]
    project.env.update(UV_OFFLINE="1", UV_PYTHON=sys.executable, UV_DEFAULT_INDEX=DEAD_HUB)
    project.write(PYPROJECT.format("app"), "pyproject.toml")
    project.release("acme/gelu")
    return lambda *words, **options: project.run(UV, *words, **options)


@pytest.mark.parametrize("mode", ["cache", "copy"])
def test_links_and_aliases_survive_uv_and_pass_its_checks(project, uv, mode):
    project.release("kernels-community/flash-attn2")
    uv("sync")
    project("add", "acme/gelu", "--link-mode", mode)
    project("add", "flash-attn", "--alias", "--link-mode", mode)
    uv("sync", "--check")
    uv("sync")
    code = "import gelu, flash_attn, importlib.metadata as m; print(m.version('flash-attn'))"
    assert uv("run", "--exact", "python", "-c", code).out == "2.8.3\n"
    uv("pip", "check", "--python", ".venv")
    pip = [sys.executable, "-m", "pip", "--python", ".venv"]
    project.run(*pip, "check")
    assert "khub-kernel-gelu" in project.run(*pip, "freeze").out
    project("sync", "--check")


def linked_into(project, *arguments, **options):
    project("install", "acme/gelu", *arguments, **options)
    (record,) = project.cwd.rglob("khub-link.json")
    project("uninstall", "acme/gelu", **options)
    return str(record.parents[4].relative_to(project.cwd))


def uv_takes(uv, **options):
    report = json.loads(uv("sync", "--output-format", "json", **options).out)
    return Path(report["sync"]["environment"]["path"])


@pytest.mark.parametrize("variable", [None, "envs/main"])
@pytest.mark.parametrize("folder", [".", "packages/member/src", "packages/apart"])
def test_khub_takes_the_environment_that_uv_takes(project, uv, variable, folder):
    project.write(PYPROJECT.format("app") + WORKSPACE, "pyproject.toml")
    for name in ("member", "apart"):
        files = {"pyproject.toml": PYPROJECT.format(name), "src/code.py": ""}
        write_files(project.cwd / "packages" / name, files)
    for stray in (".venv", "packages/member/.venv"):
        uv("venv", "--no-project", stray)
    options = {"cwd": project.cwd / folder, "env": {"UV_PROJECT_ENVIRONMENT": variable}}
    expected = uv_takes(uv, **options).relative_to(project.cwd)
    assert linked_into(project, **options) == str(expected)


def test_an_environment_that_uv_has_not_made_yet_is_named(project, uv):
    variables = {"UV_PROJECT_ENVIRONMENT": "later"}
    said = project("install", "acme/gelu", env=variables, status=2).err
    assert "UV_PROJECT_ENVIRONMENT" in said and "uv sync" in said
    project("add", "acme/gelu@1", "--no-sync", env=variables)
