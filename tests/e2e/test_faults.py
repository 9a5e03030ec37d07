"""The fault harness: khub is injured at seeded moments, and must lose and litter nothing.

`FAULT_ROUNDS=50` makes the run a long one, and `FAULT_SEED` picks other moments. A failure's
captured output ends with the fault that caused it.
"""

import contextlib
import http.client
import os
import pty
import random
import select
import signal
import termios

import pytest

from support.caches import (
    MIB,
    add_kernel,
    install_words,
    leftovers,
    noise,
    stored_builds,
    without_privileges,
)
from support.cli import KHUB
from support.hub_faults import FAULTS
from support.scenarios import BundleImport, Collection, Publish, Sync, Upgrade

LOCAL_SCENARIOS = [Upgrade, Sync, Collection, BundleImport]
NETWORK_FAULTS = [429, 500, 502, 503, *FAULTS]


@pytest.fixture
def rounds():
    return int(os.environ.get("FAULT_ROUNDS", 4))


@pytest.fixture
def chance(request):
    return random.Random(f"{os.environ.get('FAULT_SEED', 1)} {request.node.name}")


def moments(chance, count, rounds):
    """One from each of `rounds` equal stretches of 1 to `count`."""
    assert count > 0
    for stretch in range(rounds):
        moment = 1 + int((stretch + chance.random()) * count / rounds)
        print(f"moment {moment} of {count}")
        yield moment


def count_changes(scenario, injury, tmp_path):
    scenario.khub(*scenario.command, env=injury(count=tmp_path / "count"))
    return int((tmp_path / "count").read_text())


@pytest.mark.parametrize("kind", LOCAL_SCENARIOS)
def test_a_kill_at_any_change_to_the_disk(kind, plain_hub, injury, tmp_path, chance, rounds):
    scenario, statuses = kind(tmp_path, plain_hub), []
    for moment in moments(chance, count_changes(scenario, injury, tmp_path), rounds):
        scenario.reset()
        done = scenario.khub(*scenario.command, env=injury(kill_at=moment), status=None)
        statuses.append(done.status)
        scenario.check_recovery()
    assert -signal.SIGKILL in statuses
    assert set(statuses) <= {0, -signal.SIGKILL}


@pytest.mark.parametrize("kind", LOCAL_SCENARIOS)
def test_a_disk_that_fills_up_at_any_change(kind, plain_hub, injury, tmp_path, chance, rounds):
    scenario = kind(tmp_path, plain_hub)
    for moment in moments(chance, count_changes(scenario, injury, tmp_path), rounds // 2):
        scenario.reset()
        done = scenario.khub(*scenario.command, env=injury(full_at=moment), status=None)
        assert done.status == 0 or (done.status == 1 and "No space left" in done.err), done.err
        scenario.check_recovery()


def test_gc_frees_a_disk_that_is_full(plain_hub, injury, tmp_path):
    scenario = Collection(tmp_path, plain_hub)
    scenario.khub(*scenario.command, env=injury(full_at=1))
    scenario.check_done()


def test_a_publisher_killed_at_any_request(plain_hub, tmp_path, chance, rounds):
    scenario = Publish(tmp_path, plain_hub)
    scenario.reset()
    scenario.khub(*scenario.command)
    for moment in moments(chance, len(plain_hub.requests), rounds):
        scenario.reset()
        fault = plain_hub.fail("*", chance.choice(["stall", "stall-midway"]), skip=moment - 1)
        with scenario.khub.start(*scenario.command) as process:
            while not fault.hits and process.poll() is None:
                select.select([], [], [], 0.002)
            process.kill()
        scenario.check_recovery()


def test_a_registry_killed_at_any_change_to_the_disk(registries, injury, tmp_path, chance, rounds):
    editions = [{"a.py": f"a = {n}".encode(), "b.bin": noise(MIB, n)} for n in range(3)]

    def publish_all(registry, acknowledged):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for files in editions:
                acknowledged.append(registry.publish("acme/gelu", files, branch="main"))

    def started_with(**fault):
        registry = registries()
        registry.stop()
        registry.env |= injury(**fault)
        with contextlib.suppress(AssertionError):
            registry.start(same_port=False)
        return registry

    counted = started_with(count=tmp_path / "count")
    publish_all(counted, [])
    counted.stop()
    for moment in moments(chance, int((tmp_path / "count").read_text()), rounds):
        registry, acknowledged = started_with(kill_at=moment), []
        if registry.url:
            publish_all(registry, acknowledged)
        registry.kill()
        del registry.env["LD_PRELOAD"]
        registry.start(same_port=False)

        answers = {
            p: registry.get(f"/kernels/acme/gelu/resolve/main/{p}", None) for p in editions[0]
        }
        served = {path: answer.body for path, answer in answers.items() if answer.status == 200}
        assert served in [{}, *editions][len(acknowledged) :][:2]
        registry.publish("acme/gelu", {"after.py": "after"}, branch="main")
        registry.admin("fsck")
        registry.stop()


@pytest.mark.parametrize("kind", [Upgrade, Sync, Publish])
def test_any_network_fault_at_any_request(kind, plain_hub, tmp_path, chance, rounds):
    scenario = kind(tmp_path, plain_hub)
    scenario.reset()
    scenario.khub(*scenario.command)
    for moment in moments(chance, len(plain_hub.requests), rounds):
        scenario.reset()
        fault, times = chance.choice(NETWORK_FAULTS), chance.choice([1, None])
        print(fault, times)
        plain_hub.fail("*", fault, times, skip=moment - 1)
        impatient = {"KHUB_HTTP_TIMEOUT": 0.2, "KHUB_HTTP_RETRIES": 1}
        done = scenario.khub(*scenario.command, env=impatient, status=None)
        assert done.status == 0 or (done.status in (2, 3, 4, 5) and "error:" in done.err), done.err
        if done.status == 0:
            scenario.check_sound()
        scenario.check_recovery()


@pytest.mark.parametrize("folder", ["home/cache", "work", "venv1"])
def test_a_read_only_folder_is_named(plain_hub, tmp_path, folder):
    scenario = Sync(tmp_path, plain_hub)
    (scenario.folder / folder).mkdir(exist_ok=True)
    scenario.khub.run("chmod", "-R", "a-w", scenario.folder / folder)
    done = scenario.khub.run(*without_privileges(KHUB, *scenario.command), status=1)
    scenario.khub.run("chmod", "-R", "u+w", scenario.folder / folder)
    assert str(scenario.folder / folder) in done.err
    scenario.check_recovery()


def test_too_few_file_descriptors_are_named(plain_hub, tmp_path, chance, rounds):
    scenario = Sync(tmp_path, plain_hub)
    for moment in moments(chance, 20, min(rounds, 20)):
        scenario.reset()
        limited = ["prlimit", f"--nofile={3 + moment}", KHUB, *scenario.command]
        done = scenario.khub.run(*limited, status=None)
        assert done.status == 0 or (done.status == 1 and "open files" in done.err), done.err
        scenario.check_recovery()


def test_many_files_are_installed_with_few_descriptors(plain_hub, khub):
    files = {f"m{n}.bin": noise(300_000 if n % 4 == 0 else 30, n) for n in range(160)}
    build = add_kernel(plain_hub, files=files)
    khub.use_hub(plain_hub.url).run("prlimit", "--nofile=48", KHUB, *install_words())
    assert stored_builds(khub.cache) == [build]


def test_ctrl_c_ends_a_download_and_leaves_the_terminal_as_it_was(plain_hub, khub):
    build = add_kernel(plain_hub, files={"weights.bin": noise(4 * MIB)})
    plain_hub.fail("cdn", "stall-midway")
    screen, terminal = pty.openpty()
    settings, shown = termios.tcgetattr(terminal), b""
    env = {"TERM": "xterm", "KHUB_HTTP_TIMEOUT": 600}
    with khub.use_hub(plain_hub.url).start(*install_words(), env=env, stderr=terminal) as process:
        try:
            while b"MiB" not in shown:
                assert select.select([screen], [], [], 120)[0], "no progress bar was drawn"
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=120) in (-signal.SIGINT, 128 + signal.SIGINT)
        finally:
            process.kill()
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 4096)
    assert termios.tcgetattr(terminal) == settings
    assert shown.rfind(b"\x1b[?25l") <= shown.rfind(b"\x1b[?25h"), "the cursor stays hidden"
    os.close(screen)
    os.close(terminal)

    khub(*install_words())
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == ([build], [])
