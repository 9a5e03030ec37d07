import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.cli import Khub
from support.publishing import Author
from support.registry import blob_key, commit_body, lfs_object
from support.waiting import wait_until

API = "/api/kernels/acme/gelu"
WEB = "/kernels/acme/gelu"
LIBRARY = b"\0" + random.Random(2).randbytes(150_000)


def paths(registry, revision="main"):
    entries = registry.get(f"{API}/tree/{revision}?recursive=true").json
    return [entry["path"] for entry in entries if entry["type"] == "file"]


def head(registry):
    return registry.get(API).json["sha"]


def lfs_commit(content, **changes):
    return commit_body(operations=[("lfsFile", {"path": "a.so", **lfs_object(content), **changes})])


def test_a_commit_writes_and_deletes_in_order(registry):
    registry.publish("acme/gelu", {"a/1": "1", "a/2": "2", "ab": "3", "c": "4"}, "main")
    steps = [
        ("deletedFolder", {"path": "a/"}),
        ("deletedFile", {"path": "c"}),
        ("file", {"path": "a/3", "content": "plain \u00e9"}),
    ]
    answer = registry.commit("acme/gelu", commit_body(operations=steps)).json
    assert answer["commitUrl"] == f"{registry.url}{WEB}/commit/{head(registry)}"
    assert paths(registry) == ["a/3", "ab"]
    assert registry.get(f"{WEB}/resolve/main/a/3").text == "plain \u00e9"
    assert registry.publish("acme/gelu", {"ab": "3"}, "main") == answer["commitOid"]


def test_a_refused_commit_changes_nothing_and_leaves_nothing_staged(registry):
    first = registry.publish("acme/gelu", {"a": "1"}, "main")
    before = registry.publish("acme/gelu", {"b": "1"}, "main")
    registry.post(f"{API}/tag/main", {"tag": "r1"})
    good = {"new": "x"}
    for body, branch, status, words in [
        (commit_body(good, parentCommit=first), "main", 412, "has moved"),
        (commit_body({**good, "absent": None}), "main", 404, "does not exist"),
        (commit_body({**good, "../up": "x"}), "main", 400, "not a safe path"),
        (commit_body({**good, "a/b": "x"}), "main", 400, "both a file and a folder"),
        (commit_body(good, summary="a\0b"), "main", 400, "NUL"),
        (commit_body(good)[:-9], "main", 400, "line 2"),
        (lfs_commit(LIBRARY), "main", 422, "has not been uploaded"),
        (commit_body(good), "r1", 400, "not a branch"),
        (commit_body(good), "v9", 404, "no revision"),
    ]:
        assert words in registry.commit("acme/gelu", body, branch, status=status).json["error"]
    assert head(registry) == before
    assert registry.staged_files() == []
    registry.commit("acme/gelu", commit_body(good, parentCommit=before[:7]))


def test_commits_at_the_same_time_are_all_kept(registry):
    registry.create("acme/gelu")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: registry.publish("acme/gelu", {f"f{n:02}": "x"}), range(16)))
        assert paths(registry, "v1") == [f"f{n:02}" for n in range(16)]

        parent = head(registry)
        bodies = [commit_body({"f": str(n)}, parentCommit=parent) for n in range(8)]
        answers = pool.map(lambda body: registry.commit("acme/gelu", body, status=None), bodies)
        assert sorted(answer.status for answer in answers) == [200] + [412] * 7


def test_names_of_repositories_and_refs_are_checked(registry):
    url = registry.create("acme/gelu").json["url"]
    assert registry.create("Acme/GELU", status=409).json["url"] == url
    for repo in ["acme/a..b", "acme/x.git", "api/x", "Kernels/x"]:
        registry.create(repo, status=400)
    registry.create("acme/data", "dataset", status=400)
    for branch in ["refs%2Fpr%2F5", "a..b", "HEAD", "0" * 40]:
        registry.post(f"{API}/branch/{branch}", {}, 400)
    registry.post(f"{API}/branch/main", {}, 409)
    registry.post(f"{API}/tag/main", {"tag": "main"}, 409)
    registry.request("DELETE", f"{API}/branch/main", token=registry.token, status=403)

    registry.publish("acme/gelu", {"a": "1"}, "main")
    registry.post(f"{API}/branch/v1", {})
    assert paths(registry, "v1") == ["a"]
    registry.post(f"{API}/branch/v1", {"emptyBranch": True, "overwrite": True})
    assert paths(registry, "v1") == []


def test_preupload_offers_lfs_only_to_khub_and_names_what_is_there(registry):
    registry.publish("acme/gelu", {"a.so": LIBRARY}, "main")
    files = [{"path": "a.so", "size": len(LIBRARY)}, {"path": "b.py", "size": 5}]

    def ask(agent):
        headers = {"User-Agent": agent}
        return registry.post(f"{API}/preupload/main", {"files": files}, headers=headers).json

    library, source = ask("khub/0.1.0")["files"]
    assert (library["uploadMode"], library["oid"]) == ("lfs", lfs_object(LIBRARY)["oid"])
    assert (source["uploadMode"], source.get("oid")) == ("regular", None)
    library, _ = ask("hf_hub/2.8")["files"]
    assert (library["uploadMode"], len(library["oid"])) == ("regular", 40)


def test_an_upload_is_verified_and_needed_only_once(registry):
    registry.create("acme/gelu")
    registry.create("acme/other")
    actions = registry.batch("acme/gelu", LIBRARY)["actions"]
    url = actions["upload"]["href"]
    registry.request("PUT", url, LIBRARY[::-1], status=422)
    registry.request("PUT", url, LIBRARY[1:], status=400)
    registry.request("PUT", url, LIBRARY + b"x", status=413)
    registry.request("PUT", url.replace(f".{len(LIBRARY)}.", ".5."), b"12345", status=403)
    registry.begin_upload(url, LIBRARY).close()
    wait_until(lambda: not registry.staged_files())
    registry.post(actions["verify"]["href"], lfs_object(LIBRARY), 404)
    assert registry.state.keys("blobs") == []

    registry.request("PUT", url, LIBRARY, status=200)
    registry.post(actions["verify"]["href"], lfs_object(LIBRARY))
    registry.commit("acme/gelu", lfs_commit(LIBRARY, size=1), status=422)
    for repo in ["acme/gelu", "acme/other"]:
        assert "actions" not in registry.batch(repo, LIBRARY)
        registry.commit(repo, lfs_commit(LIBRARY))
        assert registry.get(f"/kernels/{repo}/resolve/main/a.so").body == LIBRARY
    assert registry.state.keys("blobs") == [blob_key(LIBRARY)]


def test_parts_may_come_in_any_order_and_again(registries):
    registry = registries("--part-size", "64KiB")
    registry.create("acme/gelu")
    upload = registry.batch("acme/gelu", LIBRARY, transfers=["multipart"])["actions"]["upload"]
    size = int(upload["header"].pop("chunk_size"))
    parts = {url: LIBRARY[(int(n) - 1) * size :][:size] for n, url in upload["header"].items()}
    first, second, third = parts

    registry.request("PUT", third, parts[third], status=200)
    registry.request("PUT", first, parts[second], status=200)
    registry.request("PUT", third.replace("/3?", "/4?"), b"x", status=404)
    assert "part 2" in registry.post(upload["href"], {}, 400, token=None).json["error"]
    registry.request("PUT", second, parts[second], status=200)
    registry.post(upload["href"], {}, 422, token=None)

    assert registry.request("PUT", first, parts[first], status=200).headers["ETag"]
    registry.post(upload["href"], {}, token=None)
    registry.post(upload["href"], {}, token=None)
    registry.commit("acme/gelu", lfs_commit(LIBRARY))
    assert registry.get(f"{WEB}/resolve/main/a.so").body == LIBRARY
    assert registry.state.keys("parts") == []


def test_a_pull_request_merges_beside_other_changes_but_not_over_them(registry):
    registry.publish("acme/gelu", {"a": "1", "b": "1"}, "main")
    opened = [
        registry.post(f"{API}/commit/main?create_pr=1", commit_body(files)).json
        for files in ({"a": None, "c": "2"}, {"b": "2"})
    ]
    assert opened[1]["pullRequestUrl"] == f"{registry.url}{WEB}/discussions/2"
    listed = registry.get(f"{API}/refs?include_prs=1").json["pullRequests"]
    assert [ref["targetCommit"] for ref in listed] == [each["commitOid"] for each in opened]

    registry.publish("acme/gelu", {"b": "3"}, "main")
    registry.post(f"{API}/discussions/1/merge")
    assert "`b`" in registry.post(f"{API}/discussions/2/merge", status=409).json["error"]
    assert paths(registry) == ["b", "c"]
    assert registry.get(f"{WEB}/resolve/main/b").text == "3"
    registry.commit("acme/gelu", commit_body({"d": "1"}), "refs/pr/1", status=409)


def test_khub_publishes_in_parts_and_installs_with_a_read_token(registries, tmp_path):
    registry = registries("--private", "--part-size", "64KiB")
    author = Author(tmp_path / "author").use_hub(
        registry.url, registry.new_token("--write", "acme")
    )
    author.build(files={"data.bin": LIBRARY}).publish()
    writes = registry.admin("audit")
    author.publish()
    assert registry.admin("audit") == writes
    assert registry.log.count(" PUT /api/lfs/uploads/") == 3

    user = Khub(tmp_path / "user").use_hub(registry.url)
    install = ["install", "acme/gelu", "--target", "cpu,torch=2.13"]
    user(*install, status=3)
    user.use_hub(registry.url, registry.new_token("--read", "acme"))
    assert Path(user.json(*install)["kernels"][0]["path"], "data.bin").read_bytes() == LIBRARY
