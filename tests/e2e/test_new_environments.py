"""What khub remembers to fill a new environment quickly, and that none of it can mislead."""

import base64
import json
import marshal
import os
import runpy

import pytest

from support.builds import write_files
from support.cli import ROOT
from support.user import CPU, cuda

ALWAYS_ASKED = ["khub-advisories.json", "kernel-status.toml", "overview", "refs"]
BROKEN = {"__init__.py": "from . import absent"}


def memos(user, kind):
    return list((user.khub.home / ".cache/khub" / kind).iterdir())


def with_metadata(memo, variant, metadata):
    head, key, rest = memo.partition(f'{variant}/metadata.json":"')
    return head + key + base64.b64encode(metadata).decode() + rest[rest.index('"') :]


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
    sound = memo.read_text()
    misnamed = sound.replace('"variants":[', '"variants":["x",')
    for damaged in [with_metadata(sound, CPU, b"{}"), sound[:50], misnamed]:
        memo.write_text(damaged)
        kernel, asked = anew()
        assert kernel["verdict"] == "yes" and "metadata.json" in asked
    assert anew()[1] == sorted(ALWAYS_ASKED)


def test_wrong_metadata_of_a_fallback_fails_one_install_only(user):
    user.has_cuda_torch("12.8")
    user.offer("acme/gelu", {cuda("128"): ["9.0"], cuda("126"): ["8.0"]})
    user.install("acme/gelu", "--target", "nvidia/h100")
    (memo,) = memos(user, "release-v1")
    text = memo.read_text()
    right = base64.b64decode(json.loads(text)["files"][f"build/{cuda('126')}/metadata.json"])
    memo.write_text(with_metadata(text, cuda("126"), right + b" "))

    older_gpu = ["acme/gelu", "--upgrade", "--target", "nvidia/a100"]
    assert "`metadata.json` is longer" in user.khub("install", *older_gpu, status=5).err
    assert user.install(*older_gpu)["variant"] == cuda("126")


def test_a_status_file_is_read_each_time(user, anew):
    user.offer("acme/gelu")
    user.install("acme/gelu")
    user.offer("acme/silu")
    moved = {"kernel-status.toml": 'kind = "redirect"\ndestination = "acme/silu"\n'}
    commit = user.hub.add("acme/gelu", moved, "v1")
    for _ in range(2):
        assert anew()[0]["kernel"] == "acme/silu"
    assert not any(commit in memo.read_text() for memo in memos(user, "release-v1"))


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
