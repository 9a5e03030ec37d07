"""Compressed copies, packs and compressed uploads, between the real khub and the real registry."""

import hashlib
import subprocess

import pytest

from support.builds import build_files
from support.caches import (
    MIB,
    VARIANT,
    install_words,
    leftovers,
    noise,
    stored_builds,
    without_privileges,
)
from support.publishing import Author
from support.registry import blob_key, commit_body, lfs_object
from support.waiting import wait_until

ASKING = {"Accept-Encoding": "khub-zstd"}
URL = f"/kernels/acme/gelu/resolve/v1/build/{VARIANT}/weights.bin"
# It repeats itself beyond the window of HTTP's own `zstd`.
LIBRARY = noise(9 * MIB) * 3


def zstd(data, *options):
    return subprocess.run(
        ["zstd", "-c", *options], input=data, capture_output=True, check=True
    ).stdout


def copy_key(content):
    return blob_key(content).replace("blobs/", "zstd-1/")


def publish(registry, content=LIBRARY, **more):
    build = build_files("gelu", VARIANT, files={"weights.bin": content, **more})
    registry.publish("acme/gelu", {f"build/{VARIANT}/{p}": data for p, data in build.items()})
    return build


def pack(registry, paths, **options):
    return registry.post("/api/kernels/acme/gelu/pack/v1", {"paths": paths}, **options)


def test_an_install_transfers_the_copy_and_stores_the_file(registry, network, khub):
    build = publish(registry)
    assert registry.state.keys("zstd-1") == [copy_key(LIBRARY)]

    done = khub.use_hub(network.route(registry.url))(*install_words())

    assert stored_builds(khub.cache) == [build] and "warning" not in done.err
    assert network.carried["down"] < 10 * MIB


def test_a_write_that_the_disk_lost_early_fails_the_install(registry, khub, injury):
    build = publish(registry, LIBRARY * 4)
    khub.use_hub(registry.url)
    done = khub(*install_words(), env=injury(lose_size=16 * MIB), status=1)
    assert "Input/output error" in done.err and stored_builds(khub.cache) == []
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]


def test_only_a_client_that_names_the_coding_gets_it(registry):
    publish(registry)
    for others in ("gzip, deflate, br, zstd", "*", "khub-zstd;q=0.0", "khub-zstd2"):
        answer = registry.get(URL, headers={"Accept-Encoding": others})
        assert answer.body == LIBRARY and "Content-Encoding" not in answer.headers
        assert answer.headers["Vary"] == "Accept-Encoding"

    copy = registry.get(URL, headers={"Accept-Encoding": "gzip, KHUB-zstd ; q=0.5"})
    assert copy.headers["Content-Encoding"] == "khub-zstd" and zstd(copy.body, "-d") == LIBRARY
    assert copy.headers["ETag"] != answer.headers["ETag"]
    assert copy.headers["X-Linked-Etag"] == f'"{hashlib.sha256(LIBRARY).hexdigest()}"'
    part = registry.get(URL, 206, headers={**ASKING, "Range": "bytes=5-9"})
    assert part.body == copy.body[5:10]
    assert part.headers["Content-Range"] == f"bytes 5-9/{len(copy.body)}"


def test_a_file_that_does_not_shrink_is_sent_as_it_is(registry, khub):
    build = publish(registry, noise(2 * MIB))
    assert registry.get(URL, headers=ASKING).body == build["weights.bin"]
    assert "compressed 0 files" in registry.admin("compress")
    khub.use_hub(registry.url)(*install_words())
    assert stored_builds(khub.cache) == [build]


def test_a_blob_without_a_copy_gets_one_on_demand_or_by_command(registry):
    publish(registry)
    registry.state.remove(copy_key(LIBRARY))
    assert "compressed 1 file from 27" in registry.admin("compress")
    assert registry.state.keys("zstd-1") == [copy_key(LIBRARY)]

    registry.state.remove(copy_key(LIBRARY))
    wait_until(lambda: "Content-Encoding" in registry.request("HEAD", URL, headers=ASKING).headers)


def test_a_damaged_blob_is_not_compressed(registry):
    publish(registry)
    registry.state.remove(copy_key(LIBRARY))
    registry.state.write(blob_key(LIBRARY), bytes(len(LIBRARY)))
    assert "wrong bytes" in registry.admin("compress", status=1)
    assert registry.state.keys("zstd-1") == []


DAMAGE = {
    "not zstd": (lambda: noise(MIB), "cannot unpack"),
    "cut short": (lambda: zstd(LIBRARY, "--long=25")[:-9], "end too soon"),
    "other bytes": (lambda: zstd(bytes(len(LIBRARY))), "not what was listed"),
    "fewer bytes": (lambda: zstd(bytes(MIB)), "less than was listed"),
    "a bomb": (lambda: zstd(bytes(16 * MIB)) * 1000, f"more than {len(LIBRARY)}"),
    "one byte more": (lambda: zstd(LIBRARY, "--long=25") + zstd(b"x"), "more than"),
    "a long window": (lambda: zstd(LIBRARY, "--long=26"), "too much memory"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_copy_is_passed_over_and_fsck_removes_it(registry, khub, damage):
    build, (make, words) = publish(registry), DAMAGE[damage]
    registry.state.write(copy_key(LIBRARY), make())

    done = khub.use_hub(registry.url)(*install_words())

    assert "again, uncompressed" in done.err and words in done.err
    assert stored_builds(khub.cache) == [build] and leftovers(khub.cache) == []
    assert copy_key(LIBRARY) in registry.admin("fsck", "--repair", status=5)
    assert registry.state.keys("zstd-1") == []
    registry.admin("fsck")


def test_a_copy_that_the_registry_cannot_read_is_passed_over(plain_registries, khub):
    registry = plain_registries(launcher=without_privileges())
    build = publish(registry)
    (registry.folder / copy_key(LIBRARY)).chmod(0)
    done = khub.use_hub(registry.url)(*install_words(), env={"KHUB_HTTP_RETRIES": 0})
    assert "again, uncompressed" in done.err and stored_builds(khub.cache) == [build]


def test_small_files_beyond_one_pack_come_in_several(registry, khub):
    build = publish(registry, None, **{f"{n}.bin": noise(MIB, n) for n in range(35)})
    khub.use_hub(registry.url)(*install_words())
    assert stored_builds(khub.cache) == [build] and ".bin" not in registry.log


def test_gc_removes_a_copy_with_its_blob(registry):
    publish(registry)
    registry.admin("gc", "--min-age", "0s")
    assert registry.state.keys("zstd-1") == [copy_key(LIBRARY)]
    gone = {"organization": "acme", "name": "gelu", "type": "kernel"}
    registry.request("DELETE", "/api/repos/delete", gone, registry.token, status=200)
    assert "removed 3 files" in registry.admin("gc", "--min-age", "0s")
    assert registry.state.keys("zstd-1") == []


@pytest.mark.parametrize("mebibytes", [9, 20], ids=["one piece", "many pieces"])
def test_a_broken_download_of_a_copy_is_resumed(registry, network, khub, mebibytes):
    build = publish(registry, noise(mebibytes * MIB) * 2)
    khub.use_hub(network.route(registry.url))
    network.fails_after = (mebibytes - 2) * MIB
    khub(*install_words(), env={"KHUB_HTTP_RETRIES": 0}, status=4)
    assert list(khub.cache.rglob("*.unpacked")) == []

    network.fails_after, network.carried["down"] = None, 0
    assert "warning" not in khub(*install_words()).err
    assert stored_builds(khub.cache) == [build]
    assert network.carried["down"] < mebibytes * MIB // 2


def test_more_large_files_than_are_unpacked_at_once(registry, khub):
    files = {f"{n}.bin": noise(MIB, n) * 33 for n in range(4)}
    build = publish(registry, **files)
    assert "warning" not in khub.use_hub(registry.url)(*install_words()).err
    assert stored_builds(khub.cache) == [build]


def test_a_mirror_compresses_what_it_has_fetched(registries, plain_hub, network, khub):
    build = build_files("gelu", VARIANT, files={"weights.bin": LIBRARY, "a.py": "a = 1"})
    plain_hub.add("acme/gelu", build, branch="v1", prefix=f"build/{VARIANT}")
    mirror = registries("--upstream", plain_hub.url)
    khub.use_hub(network.route(mirror.url))(*install_words())
    wait_until(lambda: mirror.state.keys("zstd-1"))

    network.carried["down"] = 0
    khub(*install_words(), "--cache", khub.home / "second")

    assert stored_builds(khub.cache) == stored_builds(khub.home / "second") == [build]
    assert network.carried["down"] < 10 * MIB


def test_a_build_of_small_files_comes_in_one_request(registry, khub):
    files = {f"p{n % 7}/m{n}.py": f"value = {n}\n" * n for n in range(288)}
    build = publish(registry, None, **files)
    before = len(registry.log.splitlines())

    khub.use_hub(registry.url)(*install_words())

    registry.stop()
    requests = [line for line in registry.log.splitlines()[before:] if " out=" in line]
    assert stored_builds(khub.cache) == [build]
    assert len([line for line in requests if "/commit/" not in line]) <= 8


def test_refs_tell_khub_alone_the_variants_of_the_newest_versions(registry):
    for version in range(1, 6):
        files = {f"build/{name}{version}/sub/a.py": "" for name in "ab"}
        registry.publish("acme/gelu", {**files, "build/notes.txt": ""}, f"v{version}")

    def variants(**headers):
        branches = registry.get("/api/kernels/acme/gelu/refs", headers=headers).json["branches"]
        return {one["name"]: one["variants"] for one in branches if "variants" in one}

    told = variants(**{"X-Khub-Extensions": "1"})
    assert told == {f"v{n}": [f"a{n}", f"b{n}"] for n in range(2, 6)}
    assert variants() == {}


def test_a_pack_has_an_entry_for_each_path(registry):
    fillers = {f"f{n}": noise(MIB, n) for n in range(17)}
    registry.publish("acme/gelu", {"a": "a\n", "empty": "", "large": bytes(MIB + 1), **fillers})
    paths = ["a", "nothing", "empty", "large", "../a", "a"]
    assert zstd(pack(registry, paths).body, "-d") == b"2\na\nabsent\n0\nskipped\nabsent\n2\na\n"
    assert zstd(pack(registry, [*fillers]).body, "-d").endswith(fillers["f15"] + b"skipped\n")
    pack(registry, ["a"] * 2001, status=413)
    pack(registry, "a", status=400)


def test_a_pack_needs_the_right_to_read(registry):
    registry.publish("acme/gelu", {"a": "secret"}, private=True)
    assert zstd(pack(registry, ["a"]).body, "-d") == b"6\nsecret"
    pack(registry, ["a"], token=None, status=401)


def test_wrong_bytes_in_a_pack_are_refused_by_name(registry, khub):
    publish(registry, None, **{"a.py": "a = 1"})
    registry.state.write(blob_key(b"a = 1"), b"a = 2")
    done = khub.use_hub(registry.url)(*install_words(), status=5)
    assert "`a.py` is not what was listed" in done.err and stored_builds(khub.cache) == []


@pytest.mark.parametrize("parts", [[], ["--part-size", "8MiB"]], ids=["whole", "in parts"])
def test_publishing_sends_compressed_bytes(registries, network, tmp_path, parts):
    registry, weights = registries(*parts), noise(MIB // 4) * 80
    author = Author(tmp_path / "author").use_hub(network.route(registry.url), registry.token)

    author.build(files={"weights.bin": weights, "a.py": "a = 1\n" * 500_000}).publish()

    assert network.carried["up"] < MIB
    assert copy_key(weights) in registry.state.keys("zstd-1")
    assert registry.get(URL).body == weights
    registry.admin("fsck")


def test_a_compressed_upload_is_held_to_its_size_and_window(registry):
    content, coded = bytes(MIB), {"Content-Encoding": "zstd"}
    registry.publish("acme/gelu", {"a": "a"})
    url = registry.upload_url("acme/gelu", content)
    for bad in (zstd(content * 2), zstd(content)[:-1], zstd(content, "--long=24"), b"plain"):
        registry.request("PUT", url, bad, headers=coded, status=400)
    assert registry.staged_files() == []

    registry.request("PUT", url, zstd(content), headers=coded, status=200)
    body = commit_body(operations=[("lfsFile", {"path": "b", **lfs_object(content)})])
    registry.commit("acme/gelu", zstd(body), "v1", headers=coded)
    assert registry.get("/kernels/acme/gelu/resolve/v1/b").body == content
