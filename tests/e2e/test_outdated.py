"""`khub outdated`, and the scheduled job that opens an update."""

import os
import subprocess

import pytest
import yaml

from support.builds import write_files
from support.cli import DEAD_HUB, KHUB, ROOT
from support.projects import CUDA_BUILD, EVERYWHERE, H100, MI300X, depends_on

ONLY_H100 = {CUDA_BUILD: ["9.0"]}


def outdated(project, **options):
    before = project.files()
    kernels = project.json("outdated", **options)["kernels"]
    assert project.files() == before and project.stored() == []
    return {kernel["kernel"]: kernel for kernel in kernels}


def pin(version, commit):
    return {"version": version, "commit": commit}


def test_it_tells_the_locked_the_wanted_and_the_newest_that_fits(project):
    locked = project.release("acme/gelu", EVERYWHERE)
    fresh = project.release("acme/rope", EVERYWHERE)
    project.depend({"acme/gelu": 1, "acme/rope": 1}, h100=H100, mi300x=MI300X)
    project("lock")
    assert "No newer release" in project("outdated").err
    wanted = project.release("acme/gelu", EVERYWHERE)
    latest = project.release("acme/gelu", EVERYWHERE, version=2)
    too_new = project.release("acme/gelu", ONLY_H100, version=3)

    gelu, rope = outdated(project).values()
    assert gelu["current"] == pin(1, locked) and gelu["wanted"] == pin(1, wanted)
    assert gelu["latest"] == pin(2, latest) and gelu["outdated"]
    (held,) = gelu["held_back"]
    assert (held["version"], held["commit"], held["target"]) == (3, too_new, "mi300x")
    assert "rocm" in held["reasons"][0]
    assert rope["current"] == rope["wanted"] == rope["latest"] == pin(1, fresh)
    assert not rope["outdated"] and rope["held_back"] == []

    said = project("outdated")
    assert f"acme/gelu v3 ({too_new[:10]}) is held back by mi300x" in said.out
    assert "`khub update`" in said.err and "`khub add acme/gelu@2`" in said.err
    project("update")
    assert project.pins()["acme/gelu@1"] == wanted
    project("add", "acme/gelu@2", "--no-sync")
    assert not outdated(project)["acme/gelu"]["outdated"]


def test_a_range_and_a_dependencys_own_targets_count(project):
    project.release("acme/gelu", EVERYWHERE)
    limited = '{ version = ">=1,<3", targets = ["h100"] }'
    project.depend({"acme/gelu": limited}, h100=H100, mi300x=MI300X)
    project("lock")
    second = project.release("acme/gelu", ONLY_H100, version=2)
    third = project.release("acme/gelu", ONLY_H100, version=3)
    gelu = outdated(project)["acme/gelu"]
    assert (gelu["wanted"], gelu["latest"]) == (pin(2, second), pin(3, third))
    assert gelu["held_back"] == []


def test_dependencies_of_kernels_and_pinned_commits_are_listed(project):
    project.release("acme/base")
    project.release("acme/gelu", metadata=depends_on("acme/base@1"))
    pinned = project.release("acme/rope")
    project.depend({"acme/gelu": 1, "acme/rope": f'{{ revision = "{pinned}" }}'})
    project("lock")
    base, newest_base = project.release("acme/base"), project.release("acme/base", version=2)
    rope = project.release("acme/rope")

    found = outdated(project)
    assert [one["direct"] for one in found.values()] == [False, True, True]
    assert found["acme/base"]["wanted"] == pin(1, base)
    assert found["acme/base"]["latest"] == pin(2, newest_base)
    assert found["acme/rope"]["wanted"] == pin(None, pinned)
    assert found["acme/rope"]["latest"] == pin(1, rope)

    project.release("acme/gelu")
    assert outdated(project)["acme/base"]["wanted"] is None


def test_one_kernel_that_cannot_move_does_not_hide_the_others(project):
    locked = project.release("acme/gelu", EVERYWHERE)
    project.release("acme/rope", EVERYWHERE)
    project.depend({"acme/gelu": 1, "acme/rope": 1}, h100=H100, mi300x=MI300X)
    project("lock")
    narrower = project.release("acme/gelu", {**EVERYWHERE, CUDA_BUILD: ["8.0"]})
    rope = project.release("acme/rope", EVERYWHERE)
    project("update", status=3)

    found = outdated(project)
    gelu = found["acme/gelu"]
    assert gelu["wanted"] is None and "has no build for" in gelu["problem"]
    assert gelu["latest"] == pin(1, locked)
    assert [(one["commit"], one["target"]) for one in gelu["held_back"]] == [(narrower, "h100")]
    assert found["acme/rope"]["wanted"] == pin(1, rope)


def test_a_lock_that_is_out_of_date_is_still_compared(project):
    project.release("kernels-community/activation")
    project.depend({"kernels-community/activation": 1})
    project("lock")
    newer = project.release("kernels-community/activation", version=2)
    project.depend({"activation": 2})
    assert "out of date" in project("outdated").err
    assert outdated(project)["kernels-community/activation"]["wanted"] == pin(2, newer)


def test_a_yanked_release_is_not_the_latest(project):
    locked = project.release("acme/gelu")
    project.depend({"acme/gelu": '"*"'})
    project("lock")
    project.yank("acme/gelu", project.release("acme/gelu", version=2), "torch-universal")
    gelu = outdated(project)["acme/gelu"]
    assert gelu["wanted"] == gelu["latest"] == pin(1, locked)
    (held,) = gelu["held_back"]
    assert held["target"] is None and "wrong results" in held["reasons"][0]


def test_a_change_of_signer_is_foreseen(project, author):
    key, public, _ = author.new_key("acme")
    author.build().publish("--key", key)
    signers = f'signers = [{{ kernels = "acme/*", key = "{public}" }}]'
    project.write(f'[dependencies]\n"acme/gelu" = 1\n[trust]\n{signers}\n')
    project("lock")
    author.build(files={"new.py": ""}).publish("--key", key)
    assert outdated(project)["acme/gelu"]["problem"] is None
    author.build(files={"newer.py": ""}).publish()
    assert "signer" in outdated(project)["acme/gelu"]["problem"]
    project("update", status=5)


@pytest.mark.parametrize("options", [("--offline",), ("--hub", DEAD_HUB)])
def test_it_needs_a_lock_and_the_hub(project, options):
    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("outdated", status=6)
    assert list(project.files()) == ["khub.toml"]
    project("lock")
    project("outdated", *options, status=4, env={"KHUB_HTTP_RETRIES": 0})


def test_the_scheduled_job_opens_an_update_only_when_a_pin_moves(project, tmp_path):
    workflow = yaml.safe_load((ROOT / "packaging/github/update-kernels.yml").read_text())
    steps = workflow["jobs"]["update"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step and step["name"] != "Install khub"]
    calls = tmp_path / "gh-calls"
    tools = write_files(tmp_path / "bin", {"gh": f'#!/bin/sh\necho "$@" >> {calls}\n'})
    (tools / "gh").chmod(0o755)
    env = {"PATH": f"{tools}:{KHUB.parent}:{os.environ['PATH']}", "RUNNER_TEMP": tmp_path}

    def run_job():
        for script in scripts:
            project.run("bash", "-eo", "pipefail", "-c", script, env=env)

    project.release("acme/gelu")
    project.depend({"acme/gelu": 1})
    project("lock")
    origin = tmp_path / "origin.git"
    subprocess.run(["git", "init", "--quiet", "--bare", origin], check=True)
    start = "git init -q && git add . && git -c user.name=a -c user.email=a@test commit -qm start"
    project.run("bash", "-ec", f"{start} && git remote add origin {origin}")
    run_job()
    assert not calls.exists()

    newer = project.release("acme/gelu")
    run_job()
    assert "pr create" in calls.read_text()
    assert newer in project.run("git", "-C", origin, "show", "update-kernels:khub.lock").out
    assert newer[:10] in (tmp_path / "body.md").read_text()
