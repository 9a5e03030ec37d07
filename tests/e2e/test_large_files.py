"""Files that come in ranges, and downloads that are interrupted."""

import pytest

from support.caches import (
    MIB,
    add_kernel,
    install_words,
    leftovers,
    noise,
    stored_builds,
)
from support.waiting import wait_until

SIZE = 24 * MIB + 123


@pytest.fixture
def build(plain_hub, khub):
    khub.use_hub(plain_hub.url)
    return add_kernel(plain_hub, files={"weights.bin": noise(SIZE)})


def bytes_sent(hub):
    return sum(request.sent for request in hub.seen("cdn"))


def kill_halfway(hub, khub):
    def recorded():
        files = khub.cache.glob("*/khub/staging/*/*.progress")
        return sum(int(count) for file in files for count in file.read_text().split()[1:])

    hub.fail("cdn", "stall-midway", times=None)
    with khub.start(*install_words(), env={"KHUB_HTTP_TIMEOUT": 600}) as process:
        try:
            wait_until(lambda: recorded() > SIZE * 0.4)
        finally:
            process.kill()
    hub.faults.clear()
    hub.requests.clear()


def test_a_large_file_comes_in_ranges_over_several_connections(plain_hub, khub, build):
    # With no delay, one range can end before the next is asked for, and leave it its connection.
    plain_hub.server.delay = 0.3
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]
    assert bytes_sent(plain_hub) == SIZE
    assert len({request.connection for request in plain_hub.seen("cdn")}) > 1


def test_a_write_that_the_disk_lost_fails_the_install(khub, build, injury):
    done = khub(*install_words(), env=injury(lose_size=SIZE), status=1)
    assert "Input/output error" in done.err
    assert stored_builds(khub.cache) == []
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]
    assert leftovers(khub.cache) == []


def test_a_server_that_ignores_ranges_is_read_in_one_stream(plain_hub, khub, build):
    plain_hub.fail("cdn", "ignore-range", times=None)
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]
    assert "range" not in plain_hub.seen("cdn")[-1].headers


def test_a_broken_transfer_goes_on_where_it_stopped(plain_hub, khub, build):
    plain_hub.fail("cdn", "reset", times=6)
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]
    assert len({request.headers["range"] for request in plain_hub.seen("cdn")}) > 4


def test_a_killed_run_is_resumed_and_leaves_nothing(plain_hub, khub, build):
    kill_halfway(plain_hub, khub)
    assert stored_builds(khub.cache) == []
    khub(*install_words())
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == ([build], [])
    assert bytes_sent(plain_hub) < SIZE * 0.6


def test_a_run_that_lost_the_network_is_resumed(plain_hub, khub, build):
    plain_hub.fail("cdn", "stall-midway", times=None)
    khub(*install_words(), env={"KHUB_HTTP_RETRIES": 0, "KHUB_HTTP_TIMEOUT": 2}, status=4)
    plain_hub.faults.clear()
    plain_hub.requests.clear()
    khub(*install_words())
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == ([build], [])
    assert bytes_sent(plain_hub) < SIZE


def test_a_partial_file_that_was_spoiled_is_fetched_afresh(plain_hub, khub, build):
    kill_halfway(plain_hub, khub)
    with next(khub.cache.glob("*/khub/staging/*/*.part")).open("r+b") as partial:
        partial.write(b"spoiled")
    khub(*install_words())
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == ([build], [])


def test_gc_clears_what_a_killed_run_left(plain_hub, khub, build):
    kill_halfway(plain_hub, khub)
    assert khub.json("cache", "gc")["bytes_freed"] > SIZE * 0.4
    assert list(khub.cache.glob("kernels--*")) == []
