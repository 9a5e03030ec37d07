"""What khub remembers to fill a new environment quickly, and that none of it can mislead."""

import marshal
import os
import runpy

import pytest

from support.builds import write_files
from support.cli import ROOT
from support.user import CPU

ALWAYS_ASKED = ["khub-advisories.json", "kernel-status.toml", "overview", "refs"]
BROKEN = {"__init__.py": "from . import absent"}


def memos(user, kind):
    return list((user.khub.home / ".cache/khub" / kind).iterdir())


@pytest.fixture
def anew(user, environments):
    """Installs into a new environment; gives the kernel, and the end of each path asked for."""

    def install(spec="acme/gelu", torch="2.13.0"):
        user.hub.requests.clear()
        kernel = user.install(spec, "--python", environments.with_torch(torch).path)
        return kernel, sorted(request.path.rpartition("/")[2] for request in user.hub.requests)

    return install


def test_a_cached_build_costs_one_round_of_requests(user, anew):
    user.offer("acme/gelu", [CPU, "torch-cpu"])
    first = user.install("acme/gelu")
    kernel, asked = anew()
    assert (kernel["path"], kernel["verdict"]) == (first["path"], "yes")
    assert asked == sorted(ALWAYS_ASKED)


def test_a_release_made_a_moment_ago_is_taken(user, anew):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    newer = user.offer("acme/gelu", files={"more.py": ""})
    assert anew()[0]["commit"] == newer


def test_another_torch_reads_the_metadata_of_its_own_build(user, anew):
    older = CPU.replace("213", "212")
    user.offer("acme/gelu", [CPU, older])
    user.install("acme/gelu")
    for torch, variant in 2 * [("2.12.0", older), ("2.13.0", CPU)]:
        kernel, asked = anew(torch=torch)
        assert kernel["variant"] == variant and "metadata.json" in asked


def test_metadata_that_came_wrong_once_is_not_believed_again(user, anew):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    (memo,) = memos(user, "release-v1")
    head, key, rest = memo.read_text().partition('metadata.json":"')
    for damaged in [head + key + "e30=" + rest[rest.index('"') :], head, head.replace(CPU, "x")]:
        memo.write_text(damaged)
        kernel, asked = anew()
        assert kernel["verdict"] == "yes" and "metadata.json" in asked
    assert anew()[1] == sorted(ALWAYS_ASKED)


def test_the_tracer_is_compiled_once_and_again_after_damage(user):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    (memo,) = memos(user, "tracer-v1")
    sound, written = memo.read_bytes(), memo.stat().st_mtime_ns
    user.offer("acme/broken", files=BROKEN)
    assert "absent" in user.khub("install", "acme/broken", status=None).err
    assert memo.stat().st_mtime_ns == written

    for number, damaged in enumerate([b"", sound[:-9], sound.replace(b"faults", b"faulty")]):
        memo.write_bytes(damaged)
        user.offer(f"acme/sound{number}")
        assert user.install(f"acme/sound{number}")["verdict"] == "yes"
        assert memo.read_bytes() != damaged


def test_the_tracer_needs_no_cache_that_it_can_write(user):
    write_files(user.khub.home, {".cache/khub": "a file in the folder's place"})
    user.offer("acme/gelu")
    assert user.install("acme/gelu")["verdict"] == "yes"


def test_another_users_bytecode_is_not_run(tmp_path, monkeypatch):
    start = runpy.run_path(ROOT / "packaging/python/imports/start.py")
    sources, kept = ["'compiled'"], tmp_path / "kept"
    planted = marshal.dumps([compile("planted", "", "eval")])
    kept.write_bytes(start["checksum"](planted, sources) + planted)
    assert start["compiled"](sources, str(kept))[0].co_names == ("planted",)
    monkeypatch.setattr(os, "geteuid", lambda: kept.stat().st_uid + 1)
    assert "planted" not in start["compiled"](sources, str(kept))[0].co_names
