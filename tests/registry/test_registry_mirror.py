import http.client
import random
import selectors
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from unittest import mock

import pytest

from support.builds import release_files
from support.registry import Registry, commit_body, connect

API = "/api/kernels/acme/gelu"
WEB = "/kernels/acme/gelu"
LIBRARY = b"\0" + random.Random(3).randbytes(300_000)
FILES = release_files("gelu", ["torch-cpu"], files={"_ops.so": LIBRARY})
PATH = "build/torch-cpu/_ops.so"


@pytest.fixture
def commit(plain_hub):
    return plain_hub.add("acme/gelu", FILES)


@pytest.fixture
def mirror(registries, plain_hub, commit):
    return registries("--upstream", plain_hub.url)


@pytest.fixture
def eager_mirror(registries, plain_hub, commit):
    return registries("--upstream", plain_hub.url, "--refresh", "0")


def head(server):
    return server.get(f"{API}/revision/v1").json["sha"]


def files_listed(server, url):
    entries = server.get(f"{url}{API}/tree/v1?recursive=true").json
    return {e["path"]: (e["oid"], e["size"], e.get("lfs")) for e in entries if e["type"] == "file"}


def test_a_mirror_keeps_upstreams_commits_hashes_and_lfs_status(mirror, plain_hub, commit):
    assert head(mirror) == commit
    assert files_listed(mirror, "") == files_listed(mirror, plain_hub.url)
    for _ in range(2):
        for path, content in FILES.items():
            assert mirror.get(f"{WEB}/resolve/v1/{path}").body == content
    assert plain_hub.downloads() == sorted(FILES)
    history = f"{API}/commits/{commit}"
    assert mirror.get(history).json == mirror.get(plain_hub.url + history).json
    assert "0 problems" in mirror.admin("fsck")


def test_a_pinned_commit_is_fetched_although_no_branch_is_there(mirror, plain_hub, commit):
    plain_hub.add("acme/gelu", {PATH: b"\0newer"})
    assert mirror.get(f"{WEB}/resolve/{commit}/{PATH}").body == LIBRARY
    for revision in ["0" * 40, "abcdef0", "v7"]:
        unknown = mirror.get(f"{API}/tree/{revision}", 404)
        assert unknown.headers["X-Error-Code"] == "RevisionNotFound"


def test_many_clients_that_miss_cause_one_download(mirror, plain_hub):
    plain_hub.server.delay = 0.2
    with ThreadPoolExecutor(16) as pool:
        bodies = set(pool.map(lambda _: mirror.get(f"{WEB}/resolve/v1/{PATH}").body, range(16)))
    assert bodies == {LIBRARY}
    assert plain_hub.downloads() == [PATH]
    assert len(plain_hub.seen("refs")) == len(plain_hub.seen("tree")) == 1


def test_a_download_beyond_the_512_that_run_is_told_to_wait(mirror, plain_hub):
    plain_hub.add("acme/gelu", {f"n{number}": str(number) for number in range(513)})
    head(mirror)
    plain_hub.fail("content", "stall", None)
    with ExitStack() as stack:
        waiting = [stack.enter_context(closing(connect(mirror.url))) for _ in range(513)]
        for number, connection in enumerate(waiting):
            connection.request("GET", f"{WEB}/resolve/v1/n{number}")
        with selectors.DefaultSelector() as selector:
            for connection in waiting:
                selector.register(connection.sock, selectors.EVENT_READ, connection)
            ((answered, _),) = selector.select(60)
        refusal = answered.data.getresponse()
        assert (refusal.status, refusal.headers["Retry-After"]) == (429, "2")
        assert b"too many files" in refusal.read()


def test_heads_are_asked_for_again_only_after_the_stated_time(mirror, plain_hub, commit):
    assert head(mirror) == commit
    mirror.get("/api/kernels/acme/absent", 401)
    newer = plain_hub.add("acme/gelu", {"new": "x"})
    asked = len(plain_hub.seen("info"))
    assert head(mirror) == commit
    assert len(plain_hub.seen("info")) == asked

    mirror.state.run_sql("UPDATE repos SET checked_at = checked_at - 300000, generation = 999")
    assert head(mirror) == newer


@pytest.mark.parametrize("fault", [503, 429, "drop", "login-page"])
def test_what_is_held_is_served_while_upstream_fails(eager_mirror, plain_hub, commit, fault):
    urls = [f"{WEB}/resolve/v1/{PATH}", "/api/organizations/acme/overview"]
    before = [eager_mirror.get(url).body for url in urls]
    plain_hub.fail("*", fault, times=None)
    assert [eager_mirror.get(url).body for url in urls] == before
    eager_mirror.get("/api/kernels/acme/unseen", 502)


def test_the_copy_outlives_a_restart_without_upstream(eager_mirror, plain_hub):
    eager_mirror.get(f"{WEB}/resolve/v1/{PATH}")
    plain_hub.fail("*", "drop", times=None)
    assert eager_mirror.stop() == 0
    assert eager_mirror.start().get(f"{WEB}/resolve/v1/{PATH}").body == LIBRARY
    assert [item["id"] for item in eager_mirror.get("/api/kernels").json] == ["acme/gelu"]


@pytest.mark.parametrize("path", [PATH, "build/torch-cpu/__init__.py"])
def test_wrong_bytes_are_neither_served_nor_kept(mirror, plain_hub, path):
    plain_hub.fail("content", "corrupt")
    assert "other bytes" in mirror.get(f"{WEB}/resolve/v1/{path}", 502).json["error"]
    assert mirror.state.keys("blobs") == []
    assert mirror.get(f"{WEB}/resolve/v1/{path}").body == FILES[path]


@pytest.mark.full
@pytest.mark.parametrize("corrupt", [False, True])
def test_a_slow_file_flows_before_it_is_whole_but_ends_only_if_right(mirror, plain_hub, corrupt):
    head(mirror)
    plain_hub.fail("content", "corrupt", times=int(corrupt))
    plain_hub.server.rate = len(LIBRARY) / 10
    client = connect(mirror.url)
    client.request("GET", f"{WEB}/resolve/v1/{PATH}")
    response = client.getresponse()
    assert response.status == 200
    if not corrupt:
        assert response.read() == LIBRARY
        return
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    plain_hub.server.rate = None
    resumed = mirror.get(f"{WEB}/resolve/v1/{PATH}", 200, headers={"Range": "bytes=1000-"})
    assert resumed.body == LIBRARY


def test_trust_marks_pass_through_unchanged(mirror, plain_hub):
    plain_hub.add("zeta/relu", FILES, trusted=False)
    mirror.get(f"/kernels/zeta/relu/resolve/v1/{PATH}")
    for owner in ["acme", "zeta", "nobody"]:
        url = f"/api/organizations/{owner}/overview"
        ours, theirs = (mirror.request("GET", start + url) for start in ("", plain_hub.url))
        assert ours.status == theirs.status
        assert ours.status != 200 or ours.json == theirs.json
    assert not mirror.get("/api/kernels/zeta/relu").json.get("trustedPublisher")


def test_only_an_admin_makes_a_local_namespace_which_upstream_never_hears_of(mirror, plain_hub):
    plain_hub.add("corp/lookalike", FILES)
    as_writer = {"token": mirror.new_token("--write", "*")}
    assert "only an admin" in mirror.create("corp/mine", status=403, **as_writer).json["error"]
    mirror.create("corp/first")
    mirror.create("corp/mine", **as_writer)
    mirror.get("/api/kernels/CORP/lookalike", 401)
    assert mirror.get("/api/organizations/corp/overview").json["trustedKernelPublisher"]
    assert plain_hub.requests == []
    found = [item["id"] for item in mirror.get("/api/kernels").json]
    assert found == ["corp/first", "corp/mine", "acme/gelu"]
    plain_hub.requests.clear()
    mirror.get("/api/kernels?author=corp")
    mirror.get("/api/kernels?search=corp/mine")
    assert plain_hub.requests == []


def test_mirrored_repositories_are_read_only_and_never_become_local(mirror):
    head(mirror)
    mirror.commit("acme/gelu", commit_body({"a": "1"}), "v1", status=403)
    mirror.create("acme/mine", status=403)
    mirror.admin("namespace add", "acme")
    assert mirror.admin("namespace list") == "acme\n"
    mirror.get(API, 401)
    mirror.create("acme/gelu")


@pytest.mark.parametrize("restriction", ["private", "gated"])
def test_what_upstream_restricts_needs_a_local_token(registries, plain_hub, commit, restriction):
    repo = plain_hub.repo("acme/gelu", **{restriction: True})

    def admit_the_mirror(request, answer):
        with mock.patch.object(repo, "gated", False):
            return answer()

    plain_hub.fail("resolve", admit_the_mirror)
    mirror = registries("--upstream", plain_hub.url, env={"KHUB_UPSTREAM_TOKEN": plain_hub.token})
    reader = mirror.new_token("--read", "acme")
    url = f"{WEB}/resolve/v1/{PATH}"
    assert mirror.get(url, token=reader).body == LIBRARY
    for token in (None, plain_hub.token, "hf_clients_own"):
        mirror.get(url, 401, token=token)
        assert mirror.get("/api/kernels", token=token).json == []
    assert {request.token for request in plain_hub.requests} - {None, ""} == {plain_hub.token}


def test_what_turns_private_upstream_turns_private_here(eager_mirror, plain_hub):
    url = f"{WEB}/resolve/v1/{PATH}"
    eager_mirror.get(url, token=eager_mirror.token)
    plain_hub.repo("acme/gelu", private=True)
    eager_mirror.get(url, 401)
    assert eager_mirror.get(url, token=eager_mirror.token).body == LIBRARY
    plain_hub.repo("acme/gelu", private=False)
    eager_mirror.get(url)
    assert not any(request.token for request in plain_hub.requests)


def test_a_mirror_of_a_closed_registry_is_closed_too(registries, tmp_path):
    upstream = Registry(tmp_path / "upstream", "--private").start()
    try:
        upstream.publish("acme/gelu", FILES)
        mirror = registries("--upstream", upstream.url, env={"KHUB_UPSTREAM_TOKEN": upstream.token})
        assert mirror.get(f"{WEB}/resolve/v1/{PATH}", token=mirror.token).body == LIBRARY
        mirror.get(f"{WEB}/resolve/v1/{PATH}", 401)
    finally:
        assert upstream.stop(signal.SIGINT) == 0


def test_a_lock_made_upstream_holds_through_the_mirror_while_upstream_is_down(
    khub, eager_mirror, plain_hub
):
    plain_hub.add("acme/pure", release_files("pure", ["torch-cpu"], files={"data.bin": LIBRARY}))
    project = '[dependencies]\n"acme/pure" = 1\n[targets]\nhere = "cpu,torch=2.13"\n'
    (khub.cwd / "khub.toml").write_text(project)
    khub.use_hub(plain_hub.url)("lock")

    khub.use_hub(eager_mirror.url)
    for cache in ("first", "second"):
        synced = khub.json("sync", "--locked", "--target", "here", "--cache", cache)
        assert (khub.cwd / synced["kernels"][0]["path"] / "data.bin").read_bytes() == LIBRARY
        plain_hub.fail("*", "drop", times=None)


@pytest.mark.full
def test_waiting_for_upstream_does_not_count_as_idle(registries, plain_hub, commit):
    mirror = registries("--upstream", plain_hub.url, "--idle-time", "1s")
    plain_hub.server.delay = 1.5
    assert mirror.get(f"{WEB}/resolve/v1/{PATH}").body == LIBRARY


def test_many_refs_are_saved_as_one_change(eager_mirror, plain_hub, commit):
    def generation_after_a_look():
        refs = eager_mirror.get(f"{API}/refs").json["branches"]
        assert {ref["name"] for ref in refs} == set(branches)
        return int(eager_mirror.state.run_sql("SELECT generation FROM repos"))

    branches = plain_hub.repo("acme/gelu").branches
    branches.update({f"old-{index}": branches["v1"] for index in range(300)})
    assert generation_after_a_look() == 2
    for index in range(300):
        branches[f"new-{index}"] = branches.pop(f"old-{index}")
    assert generation_after_a_look() == 4
