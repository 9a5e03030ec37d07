"""`khub pick --install` with real pip and uv."""

import base64
import shutil
import sys

import pytest

from support.builds import write_files
from support.wheel_indexes import built, pure, torch_wheel

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {}\n'
everywhere = pytest.mark.parametrize("installer", ["pip", "uv pip", "uv add"], indirect=True)


def flash(torch="2.13", **options):
    return built(f"flash_attn-2.8.3+cu13torch{torch}cxx11abiTRUE", renamed=True, **options)


def make_project(pick, dependencies, folder="."):
    """Its environment takes the place of the active one."""
    khub = pick.khub
    write_files(khub.cwd / folder, {"pyproject.toml": PROJECT.format(dependencies)})
    shutil.rmtree(pick.venv.path)
    khub.env["UV_PROJECT_ENVIRONMENT"] = pick.venv.path
    pick.site.index(torch_wheel())
    khub.run("uv", "sync", "--python", sys.executable, cwd=khub.cwd / folder)


@pytest.fixture
def installer(request, pick):
    """The index has a newer Torch than the environment."""
    if request.param == "pip":
        pick.use_pip()
    elif request.param == "uv add":
        make_project(pick, ["torch"])
    pick.site.index(torch_wheel(), torch_wheel("2.14.0"), pure("einops-0.8"))
    yield request.param
    assert pick.venv.run("import torch; print(torch.version.__version__)") == "2.13.0"


def installed_build(pick, module="flash_attn"):
    return pick.venv.run(f"import {module}; print({module}.BUILD)")


@everywhere
def test_the_chosen_build_replaces_another_of_the_same_version(pick, installer):
    other, wheel = flash("2.9"), flash(requires=["torch", "einops"])
    links = pick.site.links(other, wheel, hashed=False)
    pick.khub.run("uv", "pip", "install", "--no-deps", pick.site.host(other))

    assert pick("flash-attn", "--find-links", links, "--install").out == pick.site.line(wheel)

    assert wheel.file.startswith(installed_build(pick))
    code = "import einops, importlib.metadata as m; print(m.version('flash_attn'))"
    assert pick.venv.run(code) == "2.8.3"
    pick.khub.run("uv", "pip", "check")
    if installer != "uv add":
        before = pick.site.downloads
        assert "Already installed" in pick("flash-attn", "--find-links", links, "--install").err
        assert pick.site.downloads == before


@everywhere
def test_a_requirement_that_wants_another_torch_changes_nothing(pick, installer):
    pick.site.index(pure("helper-1.0", requires=["torch>=2.14"]), flash(requires=["helper"]))
    before = {path: path.read_text() for path in pick.khub.cwd.iterdir()}

    done = pick("flash-attn", "--install", status=1)

    assert "torch" in done.err.lower() and done.out == ""
    assert not (pick.venv.site / "flash_attn").exists()
    assert {path: path.read_text() for path in pick.khub.cwd.iterdir()} == before


@everywhere
def test_bytes_that_changed_after_the_check_are_exit_5(pick, installer):
    pick.site.index(flash())
    pick("flash-attn")
    pick.site.host(flash(files={"flash_attn/more.py": ""}))

    assert "listed hash" in pick("flash-attn", "--install", status=5).err
    assert not (pick.venv.site / "flash_attn").exists()


@everywhere
def test_a_login_and_an_odd_address_reach_the_installer_as_they_are(pick, installer, wheel_sites):
    private = wheel_sites()
    private.authorization = "Basic " + base64.b64encode(b"me:s3cr'\"t").decode()
    wheel = flash().saying(query="?a=;b $(touch x) ${HOME}")
    index = private.index(wheel).replace("://", "://me:s3cr%27%22t@")

    pick("flash-attn", "--index", index, "--install")

    assert wheel.file.startswith(installed_build(pick))
    written = [*pick.khub.cwd.iterdir(), *pick.venv.site.glob("flash_attn-*/direct_url.json")]
    assert not any("s3cr" in path.read_text() or path.name == "x" for path in written)
    assert not any("authorization" in request.headers for request in pick.site.requests)


@pytest.mark.parametrize("installer", ["pip", "uv pip"], indirect=True)
def test_a_folder_gives_the_wheel_and_its_requirements(pick, installer):
    folder = pick.khub.cwd / "my wheels"
    pure("helper-1.0").write(folder)
    flash(requires=["torch", "helper"]).write(folder)

    pick("flash-attn", "--find-links", folder, "--install", "--offline")

    pick.venv.run("import flash_attn, helper")


@pytest.mark.parametrize("installer", ["pip", "uv pip"], indirect=True)
def test_the_printed_line_is_a_requirement_that_installers_take(pick, installer):
    (pick.khub.cwd / "requirements.txt").write_text(pick.among([wheel := flash()]).out)
    program = [pick.venv.python, "-m", "pip"] if installer == "pip" else ["uv", "pip"]

    pick.khub.run(*program, "install", "-r", "requirements.txt")

    assert wheel.file.startswith(installed_build(pick))


def test_a_wheel_whose_requirements_are_there_needs_no_index(pick):
    dead = {"UV_DEFAULT_INDEX": "http://127.0.0.1:1/simple"}

    pick("flash-attn", "--find-links", pick.site.links(wheel := flash()), "--install", env=dead)

    assert wheel.file.startswith(installed_build(pick))


def test_a_torch_that_uv_does_not_see_gets_no_second_one(pick, environments):
    inner = environments.empty()
    (inner.site / "outer.pth").write_text(str(pick.venv.site))
    pick.site.index(torch_wheel("2.14.0"), flash(requires=["torch", "einops"]))

    done = pick("flash-attn", "--install", "--python", inner.path)

    assert "does not see this Torch" in done.err
    assert inner.run("import flash_attn, torch; print(torch.version.__version__)") == "2.13.0"


def test_a_uv_project_pins_the_wheel_and_then_has_nothing_to_do(pick):
    workspace = '[tool.uv.workspace]\nmembers = ["member"]\n'
    write_files(pick.khub.cwd, {"pyproject.toml": workspace})
    make_project(pick, ["torch"], "member")
    member = pick.khub.cwd / "member"
    pick.site.index(wheel := flash())

    pick("flash-attn", "--install", cwd=member)

    assert pick.site.host(wheel) in (member / "pyproject.toml").read_text()
    assert wheel.sha256 in (pick.khub.cwd / "uv.lock").read_text()
    pick.khub.run("uv", "sync", "--locked", "--check", cwd=member)
    pick.khub.run("uv", "remove", "flash-attn", cwd=member)
    assert list(pick.venv.site.glob("flash_attn*")) == []


def test_a_uv_project_takes_a_wheel_from_a_folder(pick):
    make_project(pick, ["torch"])
    (wheel := flash()).write(pick.khub.cwd / "my wheels")

    pick("flash-attn", "--find-links", "my wheels", "--install")

    assert wheel.file.startswith(installed_build(pick))
    pick.khub.run("uv", "sync", "--locked", "--check")


def test_a_torch_that_the_project_has_not_locked_is_locked_as_it_is_installed(pick):
    make_project(pick, [])
    pick.khub.run("uv", "pip", "install", "torch")
    pick.site.index(torch_wheel(), torch_wheel("2.14.0"), flash())

    pick("flash-attn", "--install")

    pick.khub.run("uv", "sync", "--locked", "--check")


def test_a_project_whose_lock_has_another_torch_is_left_alone(pick):
    make_project(pick, ["torch"])
    pick.site.index(torch_wheel(), torch_wheel("2.14.0"), flash())
    pick.khub.run("uv", "lock", "--upgrade", "--refresh")

    assert "the project takes Torch 2.14.0" in pick("flash-attn", "--install", status=1).err
    assert "flash" not in (pick.khub.cwd / "pyproject.toml").read_text()


def test_a_project_that_ties_a_package_to_an_index_gets_it_from_there(pick):
    make_project(pick, ["torch"])
    pick.site.index(pure("p-2.0"))
    index = pick.site.index(wheel := pure("p-1.0"), at="/own")
    with open(pick.khub.cwd / "pyproject.toml", "a") as file:
        file.write(f'[[tool.uv.index]]\nname = "own"\nurl = "{index}"\nexplicit = true\n')
        file.write('[tool.uv.sources]\nP = { index = "own" }\n')

    assert pick("p").out == pick.site.line(wheel)


def test_a_pyproject_that_is_not_this_environments_is_not_edited(pick):
    write_files(pick.khub.cwd, {"pyproject.toml": PROJECT.format([]), "uv.lock": ""})

    pick.among([wheel := flash()], "flash-attn", "--install")

    assert wheel.file.startswith(installed_build(pick))
    assert (pick.khub.cwd / "pyproject.toml").read_text() == PROJECT.format([])


def test_a_uv_project_without_its_environment_does_not_get_the_systems(pick):
    write_files(pick.khub.cwd, {"pyproject.toml": PROJECT.format([]), "uv.lock": ""})

    assert "`uv sync`" in pick("absent", "--install", env={"VIRTUAL_ENV": None}, status=2).err
