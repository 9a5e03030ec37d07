import hashlib
import random
import subprocess
from urllib.parse import quote

from support.builds import release_files, write_files
from support.registry import commit_body, lfs_object

API = "/api/kernels/acme/gelu"
WEB = "/kernels/acme/gelu"
LIBRARY = b"\0" + random.Random(1).randbytes(5000)
FILES = {
    "build/a/_ops.so": LIBRARY,
    "build/a/__init__.py": b"x = 1\n",
    "build/a-b/empty": b"",
    "build/a.txt": b"text",
    "caf\u00e9 +#%.txt": b"odd",
}


def all_pages(registry, url):
    pages = []
    while url:
        answer = registry.get(url)
        pages.append(answer.json)
        url = (answer.headers["Link"] or "").partition(">")[0][1:]
        assert not url or url.startswith(registry.url)
    return pages


def test_ids_of_files_and_folders_are_those_that_git_computes(registry, tmp_path):
    registry.publish("acme/gelu", FILES)
    entries = {e["path"]: e for e in registry.get(f"{API}/tree/v1?recursive=True").json}
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".format(
        **lfs_object(LIBRARY)
    )
    assert entries["build/a/_ops.so"]["lfs"] == {**lfs_object(LIBRARY), "pointerSize": len(pointer)}
    assert entries["build/a/_ops.so"]["size"] == len(LIBRARY)

    folder = write_files(tmp_path / "git", {**FILES, "build/a/_ops.so": pointer})
    script = "git init -q && git add . && git ls-tree -rtz $(git write-tree)"
    listing = subprocess.check_output(script, shell=True, cwd=folder, env=registry.env, text=True)
    expected = {line.split("\t")[1]: line.split()[2] for line in listing.split("\0")[:-1]}
    assert {path: entry["oid"] for path, entry in entries.items()} == expected


def test_a_folder_is_listed_in_pages_with_its_slashes_in_either_form(registry):
    registry.publish("acme/gelu", FILES)
    pages = all_pages(registry, f"{API}/tree/v1/build?limit=2")
    assert [[entry["path"] for entry in page] for page in pages] == [
        ["build/a", "build/a-b"],
        ["build/a.txt"],
    ]
    whole = registry.get(f"{API}/tree/v1?recursive=true").json
    assert sum(all_pages(registry, f"{API}/tree/v1?recursive=true&limit=3"), []) == whole
    inner = registry.get(f"{API}/tree/v1/build%2Fa").json
    assert inner == registry.get(f"{API}/tree/v1/build/a").json
    assert [entry["path"] for entry in inner] == ["build/a/__init__.py", "build/a/_ops.so"]
    asked = registry.post(f"{API}/paths-info/v1", {"paths": ["build/a/_ops.so", "no"]}, token=None)
    assert asked.json == inner[1:]


def test_files_come_directly_with_the_headers_that_python_needs(registry):
    commit = registry.publish("acme/gelu", FILES)
    for path, content in FILES.items():
        url = f"{WEB}/resolve/v1/{quote(path)}"
        head, get = registry.request("HEAD", url, status=200), registry.get(url)
        git_id = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
        etag = lfs_object(content)["oid"] if content == LIBRARY else git_id
        assert get.body == content
        for answer in (head, get):
            assert answer.headers["ETag"] == f'"{etag}"'
            assert answer.headers["X-Repo-Commit"] == commit
            assert answer.headers["Content-Length"] == str(len(content))
        assert registry.get(url, 304, headers={"If-None-Match": f'"{etag}"'}).body == b""


def test_ranges_are_served_unless_the_file_has_changed(registry):
    registry.publish("acme/gelu", FILES)
    url = f"{WEB}/resolve/v1/build/a/_ops.so"
    part = registry.get(url, 206, headers={"Range": "bytes=10-19"})
    assert (part.body, part.headers["Content-Range"]) == (LIBRARY[10:20], "bytes 10-19/5001")
    assert registry.get(url, 206, headers={"Range": "bytes=4000-"}).body == LIBRARY[4000:]
    beyond = registry.get(url, 416, headers={"Range": "bytes=5001-"})
    assert beyond.headers["Content-Range"] == "bytes */5001"
    assert registry.get(url, headers={"Range": "bytes=1-", "If-Range": '"old"'}).body == LIBRARY


def test_every_spelling_of_a_revision_finds_its_commit(registry):
    commit = registry.publish("acme/gelu", FILES, "feat/x")
    registry.post(f"{API}/tag/feat%2Fx", {"tag": "r1"})
    for revision in ["feat%2Fx", "refs%2Fheads%2Ffeat%2Fx", "r1", commit, commit[:7]]:
        info = registry.get(f"/api/kernels/ACME/Gelu/revision/{revision}").json
        assert (info["id"], info["sha"]) == ("acme/gelu", commit)

    registry.request("DELETE", f"{API}/branch/feat%2Fx", token=registry.token, status=200)
    registry.request("DELETE", f"{API}/tag/r1", token=registry.token, status=200)
    registry.admin("gc", "--min-age", "0")
    assert registry.get(f"{WEB}/resolve/{commit}/build/a.txt").body == b"text"


def test_each_absence_has_the_code_that_python_reads(registry):
    commit = registry.publish("acme/gelu", FILES)
    for url, token, status, code in [
        ("/api/kernels/acme/other/refs", None, 401, "RepoNotFound"),
        ("/api/kernels/acme/other/refs", registry.token, 404, "RepoNotFound"),
        ("/api/models/acme/gelu", registry.token, 404, "RepoNotFound"),
        (f"{API}/tree/v2", None, 404, "RevisionNotFound"),
        (f"{WEB}/resolve/{'0' * 40}/x", None, 404, "RevisionNotFound"),
        (f"{API}/tree/v1/absent", None, 404, "EntryNotFound"),
        (f"{WEB}/resolve/v1/build", None, 404, "EntryNotFound"),
        (f"{WEB}/resolve/v1/../../registry.db", None, 404, "EntryNotFound"),
        (f"{WEB}/resolve/v1/%00", None, 400, None),
        (f"{WEB}/resolve/v1/%zz", None, 400, None),
        (f"{API}/tree/v1?limit=many", None, 400, None),
        ("/api/agent-harnesses", None, 404, None),
        ("/api/repos/create", None, 405, None),
    ]:
        answer = registry.get(url, status, token=token)
        assert answer.headers["X-Error-Code"] == code, url
        assert answer.headers["X-Error-Message"] == answer.json["error"]
    missing = registry.request("HEAD", f"{WEB}/resolve/v1/a%0Ab:%20c", status=404)
    assert (missing.headers["X-Repo-Commit"], missing.headers["b"]) == (commit, None)


def test_commits_are_listed_newest_first_in_pages(registry):
    registry.create("acme/gelu")
    for n in range(4):
        registry.commit("acme/gelu", commit_body({"n": str(n)}, summary=f"Step {n}"))
    pages = all_pages(registry, f"{API}/commits/main?limit=2")
    assert [[commit["title"] for commit in page] for page in pages] == [
        ["Step 3", "Step 2"],
        ["Step 1", "Step 0"],
        ["Initial commit"],
    ]


def test_search_matches_ids_literally_and_pages(registry):
    for repo in ["acme/fused_ops", "acme/fusedxops", "zeta/Fused"]:
        registry.publish(repo, release_files("fused", ["torch-cuda", "torch-cpu"]))
    registry.create("acme/fused-model", "model")

    def ids(query):
        return [item["id"] for item in sum(all_pages(registry, f"/api/kernels?{query}"), [])]

    assert ids("search=FUSED&limit=2") == ["acme/fused_ops", "acme/fusedxops", "zeta/Fused"]
    assert ids("search=d_o") == ["acme/fused_ops"]
    assert ids("search=%25") == ids("search=%27%20OR%201=1--") == []
    assert ids("author=Zeta") == ["zeta/Fused"]
    assert ids("sort=createdAt&limit=1")[0] == "zeta/Fused"
    assert registry.get("/api/kernels").json[0]["supportedDriverFamilies"] == ["cpu", "cuda"]


def test_links_use_the_public_url(registries):
    registry = registries("--public-url", "https://kernels.invalid/hub/")
    assert registry.create("acme/gelu").json["url"] == "https://kernels.invalid/hub" + WEB
    assert registry.upload_url("acme/gelu", LIBRARY).startswith("https://kernels.invalid/hub/api/")
