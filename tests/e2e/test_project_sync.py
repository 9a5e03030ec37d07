"""`sync`."""

import re

import pytest

from support.caches import stamps
from support.projects import (
    CPU,
    CPU_BUILD,
    CUDA_BUILD,
    EVERYWHERE,
    H100,
    MI300X,
    ROCM_BUILD,
    depends_on,
)


def test_sync_installs_the_locked_bytes_although_the_hub_moved(project, elsewhere):
    commit = project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1})
    project("sync", "--target", CPU)
    project.release("acme/gelu", EVERYWHERE)
    project.hub.trusted.clear()  # A pin is allowed whoever published it.
    for name in project.files():
        elsewhere.write(project.read(name), name)

    (kernel,) = elsewhere.json("install", "--target", H100)["kernels"]

    assert (kernel["commit"], kernel["variant"], kernel["verdict"]) == (commit, CUDA_BUILD, "yes")
    assert [str(path) for path in elsewhere.stored()] == [kernel["path"]]


def test_with_nothing_to_do_sync_asks_nothing_and_writes_nothing(project, torch_venv):
    project.release("acme/util")
    project.release("acme/gelu", metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": 1})
    first = project.synced()
    before = stamps(project.cwd, project.home, torch_venv.path)
    project.hub.requests.clear()

    assert project.synced() == first

    assert project.hub.requests == []
    assert stamps(project.cwd, project.home, torch_venv.path) == before


def test_with_nothing_to_do_sync_loads_no_network_or_archive_library(project):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("sync")
    project.env["LD_DEBUG"] = "files"
    loaded = re.findall(r"file=(?:\S*/)?(\S+?)\.so\S* .*generating link map", project("sync").err)
    ours = {name for name in loaded if name.startswith("khub-backend-")}
    assert "khub-backend-cpu" in ours
    assert set(loaded) - ours <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
        "libgcc_s",
        "libz",
        "liblz4",
        "libzstd",
        "libcrypto",
    }


def test_the_publishers_mark_is_asked_for_once(project):
    names = [f"acme/k{number}" for number in range(3)]
    for name in names:
        project.release(name)
    project.depend(dict.fromkeys(names, 1))
    project("sync")
    assert sum(request.path.endswith("/overview") for request in project.hub.requests) == 1


def test_locked_refuses_an_outdated_lock_and_frozen_does_not_look(project):
    project.release("acme/gelu")
    project.release("acme/norm")
    project.depend({"acme/gelu": 1})
    for flag in ("--locked", "--frozen"):
        project("sync", flag, status=6)
    project("sync", "--locked", "--frozen", status=2)
    project("lock")
    project.depend({"acme/norm": 1})
    before = project.files()

    assert "`acme/norm` was added" in project("sync", "--locked", status=6).err
    assert project.synced("--frozen", "--target", CPU) == [("acme/gelu", "torch-universal")]
    assert project.files() == before
    assert project.synced("--target", CPU) == [("acme/norm", "torch-universal")]
    assert list(project.pins()) == ["acme/norm@1"]


def test_sync_removes_only_the_links_that_the_project_made(project, elsewhere, torch_venv):
    for name in ("acme/gelu", "acme/norm", "acme/mine", "acme/shared", "other/norm"):
        project.release(name, files={"owner.py": f"NAME = {name!r}"})
    project.depend({"acme/gelu": 1, "acme/norm": 1, "acme/shared": 1})
    elsewhere.depend({"acme/shared": 1})
    project("sync")
    project("install", "acme/mine")
    elsewhere("sync", "--python", torch_venv.path, "--cache", project.cache)
    project.depend({"other/norm": 1})

    assert project.json("sync", "--no-link")["unlinked"] == []
    assert sorted(project.json("sync")["unlinked"]) == ["gelu", "norm"]

    assert torch_venv.try_run("import gelu").returncode == 1
    code = "import mine, shared, norm.owner; print(norm.owner.NAME)"
    assert torch_venv.run(code) == "other/norm"


def test_a_machine_gets_a_limited_dependency_if_its_backend_and_arch_match(project):
    for name in ("acme/all", "acme/hopper", "acme/amd"):
        project.release(name)
    dependencies = {
        "acme/all": 1,
        "acme/hopper": '{ version = 1, targets = ["h100"] }',
        "acme/amd": '{ version = 1, when = { type = "Kind", value = "rocm" } }',
    }
    project.depend(dependencies, h100=H100, mi300x=MI300X)
    for target, expected in {
        "h100": ["acme/all", "acme/hopper"],
        "nvidia/h200,torch=2.12,cuda=12.8": ["acme/all", "acme/hopper"],
        "cuda,torch=2.13,cuda=13.0": ["acme/all", "acme/hopper"],
        "nvidia/a100,torch=2.13,cuda=13.0": ["acme/all"],
        "mi300x": ["acme/all", "acme/amd"],
        CPU: ["acme/all"],
    }.items():
        assert [kernel for kernel, _ in project.synced("--target", target)] == expected, target


def test_sync_takes_several_targets_or_all_variants(project):
    commit = project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1}, h100=H100, mi300x=MI300X)

    both = project.synced("--target", "h100", "--target", "mi300x")
    assert both == [("acme/gelu", CUDA_BUILD), ("acme/gelu", ROCM_BUILD)]
    assert len(project.stored()) == 2

    assert project.synced("--all-variants") == [("acme/gelu", CPU_BUILD), *both]
    assert (project.cache / "kernels--acme--gelu/refs/v1").read_text() == commit
    project("sync", "--offline", "--target", CPU)


def test_a_machine_that_the_lock_does_not_fit_is_told_why(project):
    project.release("acme/gelu", EVERYWHERE)
    project.depend({"acme/gelu": 1})
    assert "2.13" in project("sync", "--target", "cpu,torch=2.9,machine=x86_64", status=3).err


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("key", ["hash", "metadata"])
def test_a_hash_that_differs_from_the_lock_installs_nothing(project, torch_venv, key, warm):
    project.release("acme/gelu")
    project.release("acme/norm")
    project.depend({"acme/gelu": 1, "acme/norm": 1})
    project(*(["sync", "--no-link"] if warm else ["lock"]))
    real = project.locked()["acme/norm@1"]["builds"]["torch-universal"][key]
    forged = real[:-8] + "0" * 8
    project.write(project.read("khub.lock").replace(real, forged), "khub.lock")

    for command in ("sync", "update"):
        refusal = project(command, status=5).err
        assert real in refusal
        assert forged in refusal

    assert list(torch_venv.links.glob("khub_kernel_*")) == []
    assert any("acme--norm" in str(path) for path in project.stored()) == warm


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dependencies]", "<<<<<<< HEAD\n[dependencies]", "merge conflict markers"),
        ("\nversion = 1\n\n", "\nversion = 2\n\n", "written by a newer khub"),
    ],
)
def test_a_lock_that_cannot_be_read_says_why_and_is_kept(project, old, new, message):
    project.release("acme/gelu")
    project("add", "acme/gelu", "--no-sync")
    project.write(project.read("khub.lock").replace(old, new), "khub.lock")
    before = project.files()
    for command in (["sync"], ["lock"], ["update"], ["status"], ["remove", "acme/gelu"]):
        assert message in project(*command, status=2).err
    assert project.files() == before


def test_outside_a_project_the_way_on_is_named(project):
    assert "khub add" in project("sync", status=2).err
