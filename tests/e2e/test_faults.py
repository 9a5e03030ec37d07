"""The fault harness: khub is injured at seeded moments, and must lose and litter nothing.

`./dev faults` is the long run. It sets `FAULT_ROUNDS=50`, from which on every network fault is also
tried on every route. `FAULT_SEED` picks other moments. A failure's captured output ends with the
fault that caused it.
"""

import contextlib
import http.client
import itertools
import os
import random
import signal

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
from support.cli import IS_PORTABLE, KHUB
from support.hub_faults import FAULTS
from support.registry import SERVER
from support.scenarios import (
    BundleImport,
    Collection,
    CompressedInstall,
    FirstPublish,
    ImageExport,
    MirroredInstall,
    Pick,
    Publish,
    ReleaseBuild,
    Resync,
    Scan,
    Search,
    Sync,
    Upgrade,
    WheelExport,
    Yank,
)
from support.terminal import Terminal
from support.waiting import wait_until

LOCAL = [Upgrade, Sync, Resync, Collection, BundleImport, CompressedInstall]
WRITERS = [WheelExport, ImageExport, Pick, Scan, ReleaseBuild]
REMOTE = [Upgrade, Sync, Publish, FirstPublish, Yank, Search, MirroredInstall]
NETWORK_FAULTS = [429, 500, 503, *FAULTS]
# One of these must not even be noticed.
PASSING_FAULTS = [429, 500, 503, "drop", "reset", "lost-answer", "long-body", "ignore-range"]
LONG_RUN = 50


def for_each(kinds):
    return pytest.mark.parametrize("scenario", kinds, indirect=True)


@pytest.fixture
def rounds():
    return int(os.environ.get("FAULT_ROUNDS", 3))


@pytest.fixture
def chance(request):
    return random.Random(f"{os.environ.get('FAULT_SEED', 1)} {request.node.name}")


def moments(chance, count, rounds):
    """One from each of `rounds` equal stretches of 1 to `count`; all, if there are no more."""
    assert count > 0
    rounds = max(1, min(rounds, count))
    for stretch in range(rounds):
        moment = 1 + int((stretch + chance.random()) * count / rounds)
        print(f"moment {moment} of {count}")
        yield moment


def count_changes(scenario, injury, tmp_path):
    scenario.khub(*scenario.command, env=injury(count=tmp_path / "count"))
    return int((tmp_path / "count").read_text())


@for_each(LOCAL + WRITERS)
def test_a_kill_at_any_change_to_the_disk(scenario, injury, tmp_path, chance, rounds):
    statuses = []
    for moment in moments(chance, count_changes(scenario, injury, tmp_path), rounds):
        scenario.reset()
        done = scenario.khub(*scenario.command, env=injury(kill_at=moment), status=None)
        statuses.append(done.status)
        scenario.check_recovery()
    print(f"{statuses.count(-signal.SIGKILL)} kills")
    assert -signal.SIGKILL in statuses
    assert set(statuses) <= {0, -signal.SIGKILL}


@for_each([Resync])
def test_the_next_lock_clears_away_one_that_was_never_renamed(scenario, injury):
    for moment in itertools.count(1):
        scenario.reset()
        scenario.khub("lock", env=injury(kill_at=moment), status=-signal.SIGKILL)
        if leftovers(scenario.khub.cwd):
            break
    scenario.check_recovery()


@for_each([BundleImport, ReleaseBuild])
def test_gc_clears_away_what_a_kill_left(scenario, injury):
    for moment in itertools.count(1):
        scenario.khub(*scenario.command, env=injury(kill_at=moment), status=-signal.SIGKILL)
        if leftovers(scenario.khub.home):
            break
    scenario.khub("cache", "gc")
    assert leftovers(scenario.khub.home) == []


@for_each(LOCAL + WRITERS)
def test_a_disk_that_fills_up_at_any_change(scenario, injury, tmp_path, chance, rounds):
    for moment in moments(chance, count_changes(scenario, injury, tmp_path), rounds // 2):
        scenario.reset()
        done = scenario.khub(*scenario.command, env=injury(full_at=moment), status=None)
        assert done.status == 0 or (done.status == 1 and "No space left" in done.err), done.err
        scenario.check_recovery(claimed_success=done.status == 0)


@for_each([Collection, Publish])
def test_gc_and_publish_need_no_room_on_the_disk(scenario, injury):
    scenario.khub(*scenario.command, env=injury(full_at=1))
    scenario.check_done()


@for_each([Publish, FirstPublish])
def test_a_publisher_killed_at_any_request(scenario, plain_hub, chance, rounds):
    scenario.khub(*scenario.command)
    kills = 0
    for moment in moments(chance, len(plain_hub.requests), rounds):
        scenario.reset()
        fault = plain_hub.fail("*", chance.choice(["stall", "stall-midway"]), skip=moment - 1)
        with scenario.khub.start(*scenario.command) as process:
            try:
                wait_until(lambda fault=fault: fault.hits or process.poll() is not None)
            finally:
                process.kill()
        kills += process.returncode == -signal.SIGKILL
        scenario.check_recovery()
    print(f"{kills} kills")
    assert kills > 0


@pytest.mark.parametrize("fault", ["kill_at", "full_at"])
def test_a_registry_injured_at_any_change(registries, injury, tmp_path, chance, rounds, fault):
    editions = [{"a.py": f"a = {n}".encode(), "b.bin": noise(MIB, n) * 2} for n in range(3)]
    # What a server that is dead, or says that it is full, looks like from here.
    failures = (OSError, http.client.HTTPException) if fault == "kill_at" else AssertionError

    def publish_all(registry, acknowledged):
        with contextlib.suppress(failures):
            for files in editions:
                acknowledged.append(registry.publish("acme/gelu", files, branch="main"))

    def started_with(**fault):
        registry = registries.make(env=injury(**fault))
        with contextlib.suppress(AssertionError):
            registry.start(same_port=False)
        return registry

    counted = started_with(count=tmp_path / "count")
    publish_all(counted, [])
    counted.stop()
    for moment in moments(chance, int((tmp_path / "count").read_text()), rounds):
        registry, acknowledged = started_with(**{fault: moment}), []
        if registry.url:
            publish_all(registry, acknowledged)
        if fault == "kill_at" and len(acknowledged) < len(editions):
            print("1 kills")
        assert registry.kill() == -signal.SIGKILL or "error:" in registry.log
        del registry.env["LD_PRELOAD"]
        registry.start(same_port=False)

        answers = {
            p: registry.get(f"/kernels/acme/gelu/resolve/main/{p}", None) for p in editions[0]
        }
        served = {path: answer.body for path, answer in answers.items() if answer.status == 200}
        assert served in [{}, *editions][len(acknowledged) :][:2]
        registry.publish("acme/gelu", {"after.py": "after"}, branch="main")
        registry.admin("fsck")
        assert registry.staged_files() + leftovers(registry.folder) == []
        registry.stop()


def suffer(scenario, route, fault, times, skip=0):
    print(f"{fault} on {route}, {times or 'all'} times")
    scenario.khub.env["KHUB_HTTP_RETRIES"] = 3 if times else 1
    if str(fault).startswith("stall"):
        scenario.khub.env["KHUB_HTTP_TIMEOUT"] = 0.1
    scenario.reset()
    injected = scenario.hub.fail(route, fault, times, skip=skip)
    done = scenario.khub(*scenario.command, status=None)
    scenario.khub.env |= {"KHUB_HTTP_RETRIES": None, "KHUB_HTTP_TIMEOUT": None}

    if times == 1 and fault in PASSING_FAULTS:
        assert done.status == 0, done.err
    # A hub that answers 200 and makes no branch looks like one on which others keep writing.
    blames_the_hub = done.status in (2, 3, 4, 5) or "keeps moving" in done.err
    assert done.status == 0 or (blames_the_hub and "error:" in done.err), done.err
    scenario.check_recovery(claimed_success=done.status == 0)
    return injected.hits


@for_each([Upgrade, Sync, Publish])
def test_any_network_fault_at_any_request(scenario, plain_hub, chance, rounds):
    scenario.khub(*scenario.command)
    for moment in moments(chance, len(plain_hub.requests), rounds // 2):
        suffer(scenario, "*", chance.choice(NETWORK_FAULTS), chance.choice([1, None]), moment - 1)


@for_each(REMOTE)
def test_every_network_fault_on_every_route(scenario, plain_hub, chance, rounds):
    scenario.khub(*scenario.command)
    routes = sorted({request.route for request in plain_hub.requests})
    cases = list(itertools.product(routes, NETWORK_FAULTS))
    for route, fault in cases if rounds >= LONG_RUN else chance.sample(cases, rounds // 2):
        hits = suffer(scenario, route, fault, 1 if fault in PASSING_FAULTS else None)
        if fault in (503, "reset"):
            hits = suffer(scenario, route, fault, None)
        # Under load, a short time limit may end the run before it comes to this route.
        assert hits or str(fault).startswith("stall")


@pytest.mark.parametrize(
    ("scenario", "folder"),
    [
        (Sync, "home/cache"),
        (Sync, "work"),
        (Sync, "venv1"),
        (Upgrade, "home/cache"),
        (Upgrade, "venv1"),
        (Collection, "home/cache"),
        (BundleImport, "home/cache"),
    ],
    indirect=["scenario"],
)
def test_a_read_only_folder_is_named(scenario, folder):
    (scenario.folder / folder).mkdir(exist_ok=True)
    scenario.khub.run("chmod", "-R", "a-w", scenario.folder / folder)
    done = scenario.khub.run(*without_privileges(KHUB, *scenario.command), status=None)
    scenario.khub.run("chmod", "-R", "u+w", scenario.folder / folder)
    assert done.status == 1 and str(scenario.folder / folder) in done.err, done.err
    scenario.check_recovery()


def test_a_registry_names_its_read_only_folder(registry, khub):
    commit = registry.publish("acme/gelu", {"a.py": "a = 1"})
    registry.stop()
    khub.run("chmod", "-R", "a-w", registry.folder)
    serve = [SERVER, "serve", registry.folder, "--listen", "127.0.0.1:0"]
    done = khub.run(*without_privileges(*serve), status=None)
    khub.run("chmod", "-R", "u+w", registry.folder)
    assert done.status == 1 and str(registry.folder) in done.err, done.err
    registry.start(same_port=False)
    assert registry.get("/api/kernels/acme/gelu/revision/v1").json["sha"] == commit


@for_each([*LOCAL, Publish])
def test_too_few_file_descriptors_are_named(scenario, chance, rounds):
    for moment in moments(chance, 16, rounds // 2):
        scenario.reset()
        limited = ["prlimit", f"--nofile={3 + moment}", KHUB, *scenario.command]
        done = scenario.khub.run(*limited, status=None)
        assert done.status == 0 or (done.status == 1 and "open files" in done.err), done.err
        scenario.check_recovery(claimed_success=done.status == 0)


@for_each([FirstPublish])
@pytest.mark.parametrize("route", ["create", "branch", "lfs-put"])
def test_a_login_page_does_not_count_as_a_write(scenario, plain_hub, route):
    plain_hub.fail(route, "login-page", times=None)
    assert "web page" in scenario.khub(*scenario.command, status=4).err


@for_each([MirroredInstall])
def test_a_mirror_does_not_keep_a_malformed_overview(scenario):
    assert suffer(scenario, "overview", "endless-pages", None)


def test_a_libcurl_that_cannot_be_loaded_is_named(khub):
    (khub.cwd / "libcurl.so.4").write_text("damaged")
    status, cause = (4, "cannot reach") if IS_PORTABLE else (1, "libcurl")
    assert cause in khub("search", "gelu", env={"LD_LIBRARY_PATH": khub.cwd}, status=status).err


def test_many_files_are_installed_with_few_descriptors(plain_hub, khub):
    files = {f"m{n}.bin": noise(300_000 if n % 4 == 0 else 30, n) for n in range(160)}
    build = add_kernel(plain_hub, files=files)
    khub.use_hub(plain_hub.url).run("prlimit", "--nofile=48", KHUB, *install_words())
    assert stored_builds(khub.cache) == [build]


def test_a_registry_outlives_more_clients_than_it_has_descriptors(registries):
    registry = registries(launcher=["prlimit", "--nofile=450"])
    registry.publish("acme/gelu", {"a.py": "a = 1"})
    with contextlib.ExitStack() as clients:
        for _ in range(500):
            client = http.client.HTTPConnection(registry.url.removeprefix("http://"))
            clients.enter_context(contextlib.closing(client)).connect()

    def is_served():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return registry.get("/kernels/acme/gelu/resolve/v1/a.py", None).body == b"a = 1"

    wait_until(is_served)
    registry.admin("fsck")


@for_each(LOCAL)
def test_ctrl_c_at_any_change_to_the_disk(scenario, injury, tmp_path, chance, rounds):
    # The count varies a little with how the bytes arrive, so the last changes are left out.
    count = count_changes(scenario, injury, tmp_path) * 3 // 4
    for moment in moments(chance, count, rounds // 5):
        scenario.reset()
        with Terminal(scenario.khub, *scenario.command, env=injury(pause_at=moment)) as terminal:
            terminal.wait_for(b"paused")
            assert terminal.interrupt() == -signal.SIGINT
        scenario.check_recovery()


@pytest.mark.parametrize(
    ("scenario", "route"), [(Upgrade, "cdn"), (Publish, "lfs-complete")], indirect=["scenario"]
)
def test_ctrl_c_ends_a_transfer_that_hangs(scenario, plain_hub, route):
    fault = plain_hub.fail(route, "stall-midway")
    with Terminal(scenario.khub, *scenario.command, env={"KHUB_HTTP_TIMEOUT": 600}) as terminal:
        wait_until(lambda: fault.hits)
        terminal.wait_for(b"B / ")  # A progress bar.
        assert terminal.interrupt() == -signal.SIGINT
    scenario.check_recovery()


def test_ctrl_c_at_the_prompt_for_a_token(khub, plain_hub):
    with Terminal(khub.use_hub(plain_hub.url), "auth", "login") as terminal:
        terminal.wait_for(b"token for")
        assert terminal.interrupt() == -signal.SIGINT


def test_ctrl_c_stops_a_registry(khub):
    with Terminal(khub, "serve", "registry", "--listen", "127.0.0.1:0") as terminal:
        terminal.wait_for(b"http://127.0.0.1:")
        assert terminal.interrupt() == 0
