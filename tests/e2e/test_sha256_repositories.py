"""Repositories in git's SHA-256 format, whose commit and blob ids have 64 digits."""

import shutil
import sys

import pytest

from support.cli import DEAD_HUB
from support.projects import CPU

FILES = {"table.bin": b"large"}
TARGET = ("--target", CPU)


@pytest.fixture
def commit(project):
    project.hub.repo("acme/gelu", algorithm="sha256")
    commit = project.release("acme/gelu", ["torch-cpu"], files=FILES)
    assert len(commit) == 64
    return commit


def install(khub, spec, *arguments, **options):
    return khub.json("install", spec, *TARGET, "--no-link", *arguments, **options)


def test_one_installs_verifies_and_is_collected(project, commit):
    for spec in ("acme/gelu", f"acme/gelu@rev:{commit}", f"acme/gelu@rev:{commit[:9]}"):
        assert install(project, spec)["kernels"][0]["commit"] == commit
    install(project, "acme/gelu", "--offline")
    project("verify", "acme/gelu", *TARGET)
    (project.stored()[0] / "round.py").resolve().write_text("ROUND = 9\n")
    project("verify", "acme/gelu", *TARGET, status=5)
    project("uninstall", "acme/gelu")
    project("cache", "gc")
    assert project.stored() == []


@pytest.mark.parametrize("path", ["*/round.py", "*/metadata.json", "*/table.bin"])
def test_other_bytes_than_the_id_says_are_refused(project, commit, path):
    project.hub.fail("content", "corrupt", times=None, path=path)
    install(project, "acme/gelu", status=5)
    assert project.stored() == []


def test_locks_and_bundles_hold_both_formats(project, elsewhere, commit):
    pins = {"acme/gelu@1": commit, "acme/relu@1": project.release("acme/relu")}
    project.depend({"acme/gelu": 1, "acme/relu": 1}, cpu=CPU)
    project("lock")
    assert project.pins() == pins
    project("bundle", "create", "-o", project.home / "all.tar.zst")
    project("export", "-o", "kernels.lock")
    assert commit in project.read("kernels.lock")

    for name in ("khub.toml", "khub.lock"):
        elsewhere.write(project.read(name), name)
    elsewhere.use_hub(DEAD_HUB)("bundle", "import", project.home / "all.tar.zst")
    elsewhere("cache", "gc")
    assert len(elsewhere.synced("--locked", "--offline", *TARGET)) == 2


def test_what_python_downloaded_is_taken_offline_against_the_lock(project, commit):
    project.depend({"acme/gelu": 1})
    project("lock")
    shutil.rmtree(project.cache, ignore_errors=True)
    download = "snapshot_download('acme/gelu', repo_type='kernel', revision='v1')"
    project.run(sys.executable, "-c", f"from huggingface_hub import snapshot_download; {download}")
    assert project.synced("--locked", "--offline", *TARGET) == [("acme/gelu", "torch-cpu")]


def test_a_mirror_keeps_the_ids(project, commit, registries):
    mirror = registries("--upstream", project.hub.url)
    assert install(project.use_hub(mirror.url), "acme/gelu")["kernels"][0]["commit"] == commit
    assert mirror.get("/api/kernels/acme/gelu").json["hashAlgorithm"] == "sha256"
    mirror.admin("fsck")


def test_publishing_sends_only_what_differs_and_a_yank_holds(author, plain_hub):
    plain_hub.repo("acme/gelu", algorithm="sha256")
    assert len(author.build(files=FILES).publish()["commit"]) == 64
    assert not author.publish()["changed"]
    author("yank", "acme/gelu@1", "--reason", "wrong results")
    assert "wrong results" in author("install", "acme/gelu", *TARGET, status=3).err
