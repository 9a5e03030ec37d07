"""Projects that were made for the `kernels` package."""

import hashlib
import json
from urllib.request import urlopen

import pytest

from support.projects import CPU, CPU_BUILD, CUDA_BUILD, depends_on

VARIANTS = [CPU_BUILD, CUDA_BUILD]


def legacy_entry(hub, repo, commit):
    """What `kernels lock` wrote up to 0.16, worked out from the hub's own listing."""
    hashes = {}
    with urlopen(f"{hub.url}/api/kernels/{repo}/tree/{commit}/build?recursive=true") as answer:
        files = [entry for entry in json.load(answer) if entry["type"] == "file"]
    for entry in sorted(files, key=lambda entry: entry["path"]):
        _, variant, path = entry["path"].split("/", 2)
        content_id = entry.get("lfs", entry)["oid"]
        hashes.setdefault(variant, hashlib.sha256()).update(
            path.encode() + bytes.fromhex(content_id)
        )
    variants = {
        variant: {"hash": f"sha256-{digest.hexdigest()}", "hash_type": "git_lfs_concat"}
        for variant, digest in hashes.items()
    }
    return {"repo_id": repo, "sha": commit, "variants": variants}


def current_entry(_hub, repo, commit):
    return {"dependency": {"repo-id": repo, "version": 1}, "lock": {"commit": commit}}


@pytest.fixture(params=[legacy_entry, current_entry])
def entry(request, project):
    return lambda repo, commit: request.param(project.hub, repo, commit)


def existing_project(project, entries, version=1):
    project.write(f'[tool.kernels.dependencies]\n"acme/gelu" = {version}\n', "pyproject.toml")
    project.write(json.dumps(entries, indent=2), "kernels.lock")


def synced_commits(project, *arguments):
    kernels = project.json("sync", "--target", CPU, *arguments)["kernels"]
    return [(kernel["version"], kernel["commit"]) for kernel in kernels]


@pytest.mark.parametrize("with_pyproject", [True, False])
def test_sync_works_from_kernels_lock_and_leaves_the_project_unchanged(
    project, entry, with_pyproject
):
    commit = project.release("acme/gelu", VARIANTS, files={"weights.bin": b"\0" * 64})
    existing_project(project, [entry("acme/gelu", commit)])
    if not with_pyproject:
        (project.cwd / "pyproject.toml").unlink()
    project.release("acme/gelu", VARIANTS)
    before = project.files()

    assert synced_commits(project, "--locked") == [(1, commit)]
    project.hub.requests.clear()
    assert synced_commits(project) == [(1, commit)]

    assert project.hub.requests == []
    assert project.files() == before


def test_the_first_lock_keeps_the_pins_and_kernels_lock_stays_in_step(project, entry):
    commit = project.release("acme/gelu", VARIANTS)
    existing_project(project, [entry("acme/gelu", commit)])
    newer = project.release("acme/gelu", VARIANTS)
    norm = project.release("acme/norm", VARIANTS)
    theirs = project.read("kernels.lock")

    assert project.json("lock")["changes"] == []
    assert project.pins() == {"acme/gelu@1": commit}
    assert project.read("kernels.lock") == theirs

    project("update")
    project("add", "acme/norm", "--no-sync")
    expected = [entry("acme/gelu", newer), entry("acme/norm", norm)]
    assert project.read("kernels.lock") == json.dumps(expected, indent=2)
    project("remove", "acme/gelu")
    assert json.loads(project.read("kernels.lock")) == expected[1:]

    project.write(theirs, "kernels.lock")
    assert "differ on `acme/norm`" in project("sync", "--target", CPU).err


def test_a_new_major_in_pyproject_outdates_kernels_lock(project, entry):
    commit = project.release("acme/gelu", VARIANTS)
    second = project.release("acme/gelu", VARIANTS, version=2)
    existing_project(project, [entry("acme/gelu", commit)], version=2)
    project("sync", "--locked", "--target", CPU, status=6)
    assert synced_commits(project) == [(2, second)]
    assert second in project.read("kernels.lock")


def test_add_keeps_what_a_lone_kernels_lock_pinned(project, entry):
    commit = project.release("acme/gelu", VARIANTS)
    project.write(json.dumps([entry("acme/gelu", commit)]), "kernels.lock")
    project.release("acme/gelu", VARIANTS)
    norm = project.release("acme/norm")
    project("add", "acme/norm", "--no-sync")
    assert project.pins() == {"acme/gelu@1": commit, "acme/norm@1": norm}


@pytest.mark.parametrize("first", [[], ["sync", "--target", CPU], ["lock"]])
def test_the_hashes_of_kernels_lock_are_enforced(project, first):
    pinned = legacy_entry(project.hub, "acme/gelu", project.release("acme/gelu", VARIANTS))
    existing_project(project, [pinned])
    if first:
        project(*first)
    stored = project.stored()
    real = pinned["variants"][CPU_BUILD]["hash"]
    forged = "sha256-" + "0" * 64
    project.write(project.read("kernels.lock").replace(real, forged), "kernels.lock")

    refusal = project("sync", "--target", CPU, status=5).err

    assert real in refusal
    assert forged in refusal
    assert project.stored() == stored


def test_a_torch_build_that_kernels_lock_has_no_hash_for_is_not_installed(project):
    pinned = legacy_entry(project.hub, "acme/gelu", project.release("acme/gelu", VARIANTS))
    del pinned["variants"][CPU_BUILD]
    existing_project(project, [pinned])
    project("sync", "--target", CPU, status=3)


def test_a_range_over_tags_holds_only_while_it_is_pinned(project):
    commit = project.hub.add("acme/gelu", {f"build/{CPU_BUILD}/gelu/__init__.py": ""}, "main")
    existing_project(project, [legacy_entry(project.hub, "acme/gelu", commit)], '">=0.0.2"')
    modern = project.release("acme/gelu", VARIANTS)

    assert synced_commits(project) == [(None, commit)]
    project("lock")
    assert "stays as it is" in project("update").err
    assert "khub add acme/gelu@N" in project("update", "acme/gelu", status=2).err
    assert synced_commits(project, "--locked") == [(None, commit)]

    project("add", "acme/gelu@1", "--no-sync")
    assert project.read("pyproject.toml") == '[tool.kernels.dependencies]\n"acme/gelu" = 1\n'
    assert project.pins() == {"acme/gelu@1": modern}


def test_a_range_over_tags_without_a_pin_says_how_to_migrate(project):
    project.write('[tool.kernels.dependencies]\n"acme/gelu" = ">=0.0.2"\n', "pyproject.toml")
    assert "khub add acme/gelu@N" in project("sync", status=2).err


def test_export_writes_either_form(project):
    util = project.release("acme/util", VARIANTS)
    gelu = project.release("acme/gelu", VARIANTS, metadata=depends_on("acme/util@1"))
    project.depend({"acme/gelu": '">=1"'})
    for name, form in {"kernels-lock": current_entry, "kernels-lock-legacy": legacy_entry}.items():
        expected = [form(project.hub, "acme/gelu", gelu), form(project.hub, "acme/util", util)]
        assert project("export", "--format", name).json == expected
        assert project.json("export", "--format", name)["lock"] == expected
        project("export", "--format", name, "-o", "out.json")
        assert project.read("out.json") == json.dumps(expected, indent=2)


@pytest.mark.parametrize("other_signer", [None, "other"])
def test_the_policy_of_each_run_applies_to_a_lone_kernels_lock(project, author, other_signer):
    """With `other_signer`, the policy refuses only the build that this machine needs."""
    keys = {name: author.new_key(name) for name in ("acme", "other")}
    commit = author.build().publish("--key", keys["acme"][0])["commit"]
    if other_signer:
        commit = author.build(["torch-cuda"]).publish("--key", keys[other_signer][0])["commit"]
    pin = {"dependency": {"repo-id": "acme/gelu", "version": 1}, "lock": {"commit": commit}}
    project.write(json.dumps([pin]), "kernels.lock")

    def require(name):
        signer = f'kernels = "acme/*", key = "{keys[name][1]}", required = true'
        project.write_config(f"[trust]\nsigners = [{{ {signer} }}]\n")

    require("other")
    assert "requires a signer" in project("sync", "--target", CPU, status=5).err
    if not other_signer:
        project("lock", status=5)
    require("acme")
    project("sync", "--target", CPU)
    project.write_config("")
    project("sync", "--target", CPU, "--offline")
    assert list(project.files()) == ["kernels.lock"]
