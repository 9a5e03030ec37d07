"""One cache under many processes, users and hosts, and the `cache` commands."""

import collections
import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from support.caches import (
    MIB,
    TARGET,
    add_kernel,
    install_words,
    leftovers,
    noise,
    stamps,
    stored_builds,
    without_privileges,
    write_project,
)
from support.cli import KHUB
from support.waiting import wait_until

SYNC = ("sync", *TARGET, "--no-link")


@pytest.fixture
def builds(plain_hub, khub):
    """A locked project of two kernels, and a cold cache."""
    # A wrapper on the PATH, such as pyenv's, would have every process start a Python.
    khub.use_hub(plain_hub.url).env["PATH"] = os.defpath
    made = [
        add_kernel(plain_hub, name, {"a.py": name, "sub/b.py": "b", "data.bin": noise(MIB, name)})
        for name in ("gelu", "relu")
    ]
    write_project(khub.cwd, "gelu", "relu")
    khub("lock")
    plain_hub.requests.clear()
    return made


def run_at_once(khub, count, env=None):
    processes = [khub.start(*SYNC, env=env, stdout=subprocess.DEVNULL) for _ in range(count)]
    outcomes = [(process.communicate()[1], process.returncode) for process in processes]
    assert [outcome for outcome in outcomes if outcome[1] != 0] == []


@contextlib.contextmanager
def stalled_sync(hub, khub):
    """A process that holds the download locks, and gets no further."""
    fault = hub.fail("cdn", "stall", times=2)
    with khub.start(*SYNC, env={"KHUB_HTTP_TIMEOUT": 600}) as process:
        try:
            wait_until(lambda: fault.hits == 2)
            yield process
        finally:
            process.kill()


def test_32_processes_on_a_cold_cache_download_each_file_once(plain_hub, khub, builds):
    plain_hub.server.delay = 0.05
    run_at_once(khub, 32)
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == (builds, [])
    downloads = collections.Counter(request.path for request in plain_hub.seen("content"))
    assert list(downloads.values()) == [1] * sum(map(len, builds))


@pytest.mark.parametrize("ranks", [32, pytest.param(512, marks=pytest.mark.full)])
def test_ranks_on_a_warm_cache_ask_nothing_and_write_nothing(plain_hub, khub, builds, ranks):
    khub(*SYNC)
    before = (stamps(khub.cache), plain_hub.server.connections)
    run_at_once(khub, ranks)
    assert (stamps(khub.cache), plain_hub.server.connections) == before


@pytest.mark.parametrize("flock", ["lie", "enosys"])
def test_locks_that_lie_or_fail_still_give_one_right_copy(plain_hub, khub, builds, injury, flock):
    plain_hub.server.delay = 0.05
    run_at_once(khub, 12, env=injury(flock=flock))
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == (builds, [])
    khub("cache", "verify")


def test_a_waiter_goes_on_when_the_holder_is_killed(plain_hub, khub, builds):
    with stalled_sync(plain_hub, khub) as holder, khub.start(*SYNC) as waiter:
        assert "waiting for another process" in waiter.stderr.readline()
        holder.kill()
        holder.wait()
        assert waiter.wait() == 0
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == (builds, [])


def test_a_holder_that_makes_no_progress_is_passed_over(plain_hub, khub, builds):
    with stalled_sync(plain_hub, khub) as holder:
        holder.send_signal(signal.SIGSTOP)
        khub(*SYNC, env={"KHUB_HTTP_TIMEOUT": 1})
    assert stored_builds(khub.cache) == builds


@pytest.fixture(params=["EROFS", "EACCES"])
def read_only(request, khub, injury):
    """Runs khub as someone who may not change the cache."""

    def run(*words, status=0):
        if request.param == "EROFS":
            return khub(*words, env=injury(read_only=khub.cache), status=status)
        khub.run("chmod", "-R", "a-w", khub.cache)
        try:
            return khub.run(*without_privileges(KHUB, *words), status=status)
        finally:
            khub.run("chmod", "-R", "u+w", khub.cache)

    return run


def test_a_complete_read_only_cache_works_even_with_other_times(plain_hub, khub, builds, read_only):
    khub(*SYNC)
    for blob in khub.cache.glob("*/blobs/*"):
        blob.touch()
    shutil.copytree(khub.cwd, khub.home / "another")
    before = (stamps(khub.cache), len(plain_hub.requests))
    assert "warning" not in read_only(*SYNC, "-C", khub.home / "another").err
    read_only("cache", "verify")
    assert (stamps(khub.cache), len(plain_hub.requests)) == before


def test_a_read_only_cache_never_gives_an_older_build(plain_hub, khub, builds, read_only):
    khub(*SYNC)
    add_kernel(plain_hub, "gelu", {"a.py": "newer"})
    khub("update", "--cache", khub.home / "elsewhere", *TARGET)
    result = read_only(*SYNC, status=1)
    assert "read-only" in result.err
    assert "--cache" in result.err


def test_a_warm_cache_needs_no_hub_and_a_cold_one_gives_up(plain_hub, khub, builds):
    khub(*SYNC)
    plain_hub.fail("*", "stall", times=None)
    khub(*SYNC)
    cold = ("--cache", khub.home / "cold")
    assert "silent" in khub(*SYNC, *cold, env={"KHUB_HTTP_TIMEOUT": 0.2}, status=4).err
    plain_hub.close()
    khub(*SYNC)
    assert "cannot reach" in khub(*SYNC, *cold, status=4).err


def test_a_copied_cache_is_rehashed_and_not_downloaded(plain_hub, khub, builds):
    khub(*SYNC)
    khub.run("cp", "-r", khub.cache, khub.home / "copy")
    shutil.rmtree(khub.cache)
    khub(*SYNC, "--offline", "--cache", khub.home / "copy")
    assert stored_builds(khub.home / "copy") == builds


@pytest.mark.parametrize("content", [b"", b"GELU", None], ids=["truncated", "edited", "deleted"])
def test_sync_repairs_a_damaged_file_and_fetches_only_that(plain_hub, khub, builds, content):
    khub(*SYNC)
    path = next(khub.cache.glob("*gelu/snapshots/*/build/*/a.py"))
    if content is None:
        path.resolve().unlink()
    else:
        path.write_bytes(content)
    plain_hub.requests.clear()
    khub(*SYNC)
    assert stored_builds(khub.cache) == builds
    assert plain_hub.downloads() == ["build/torch-cpu/a.py"]


def test_verify_finds_an_edit_that_kept_size_and_time(khub, builds):
    khub(*SYNC)
    path = next(khub.cache.glob("*gelu/snapshots/*/build/*/a.py")).resolve()
    original = shutil.copy2(path, khub.home)
    path.write_text("GELU")
    shutil.copystat(original, path)

    report = khub.json("cache", "verify", status=5)
    assert [build["problems"] for build in report["builds"]] == [["`a.py` was changed"], []]
    khub(*SYNC)
    assert khub("cache", "verify").out == "Verified 2 builds\n"


def test_dir_and_list_show_the_cache(khub, builds):
    assert khub("cache", "dir").out == f"{khub.cache}\n"
    assert khub.json("cache", "list") == {"builds": []}
    khub(*SYNC)
    gelu, _ = khub.json("cache", "list")["builds"]
    assert (gelu["kernel"], gelu["size"]) == ("acme/gelu", sum(map(len, builds[0].values())))
    assert {"kind": "project", "path": str(khub.cwd / "khub.lock")} in gelu["uses"]
    assert "acme/relu@1" in khub("cache", "list").out


def test_gc_keeps_what_a_project_uses_and_what_is_not_khubs(khub, builds):
    khub(*SYNC)
    foreign = [khub.cache / "models--a--b/blobs/x", khub.cache / f"kernels--acme--relu/{'a' * 9}"]
    for path in foreign:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("theirs")
    assert khub.json("cache", "gc")["removed"] == []

    khub("remove", "acme/relu", *TARGET)
    before = stamps(khub.cache)
    planned = khub.json("cache", "gc", "--dry-run")
    assert stamps(khub.cache) == before
    done = khub.json("cache", "gc")
    assert done == {**planned, "dry_run": False}
    assert done["bytes_freed"] == sum(map(len, builds[1].values()))
    assert stored_builds(khub.cache) == builds[:1]
    assert all(path.exists() for path in foreign)


def test_gc_keeps_a_build_for_as_long_as_an_environment_links_it(khub, builds, environments):
    venv = environments.with_torch("2.13.0")
    khub("install", "acme/gelu", "--python", venv.path, cwd=khub.home)
    khub("cache", "gc")
    assert venv.run("import gelu; print(gelu.VERSION)") == "1"
    shutil.rmtree(venv.path)
    khub("cache", "gc")
    assert stored_builds(khub.cache) == []


def test_gc_keeps_an_unlinked_install_until_it_is_upgraded(plain_hub, khub, builds):
    khub(*install_words(), cwd=khub.home)
    assert khub.json("cache", "gc")["kept"] == 1
    newer = add_kernel(plain_hub, "gelu", {"sub/b.py": "b"})
    khub(*install_words("gelu", "--upgrade"), cwd=khub.home)
    khub("cache", "gc")
    assert stored_builds(khub.cache) == [newer]


@pytest.mark.parametrize("flock", [None, "lie"])
def test_gc_is_safe_during_an_install(plain_hub, khub, builds, injury, flock):
    env = injury(flock=flock)
    plain_hub.server.delay = 0.05
    with khub.start(*SYNC, env=env) as process:
        while process.poll() is None:
            khub("cache", "gc", env=env)
        assert process.returncode == 0, process.stderr.read()
    assert stored_builds(khub.cache) == builds
    assert khub.json("cache", "gc")["kept"] == 2
