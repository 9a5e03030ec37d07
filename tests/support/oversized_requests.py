"""Requests beyond each limit of the registry."""

import sqlite3
from contextlib import closing
from functools import partial

from support.caches import MIB
from support.oversized_inputs import API, KIB, Case, names
from support.registry import commit_body, lfs_object


def post(path, make, **options):
    """A registry's case prepares `acme/gelu`, and returns a function that sends the request."""
    return lambda registry: partial(registry.post, path, make(), status=None, **options)


def get(path, **options):
    return lambda registry: partial(registry.get, path, None, **options)


def commit(make):
    return post(f"{API}/commit/main", make)


def copies(count, pattern="n{0}", branch="main"):
    """The pattern takes a file's number, and that of its ten thousand."""

    def prepare(registry):
        if "actions" in registry.batch("acme/gelu", b"x"):
            registry.request("PUT", registry.upload_url("acme/gelu", b"x"), b"x", status=200)
        paths = (pattern.format(number, number // 10_000) for number in range(count))
        lines = [("lfsFile", {"path": path, **lfs_object(b"x")}) for path in paths]
        body = commit_body(operations=lines)
        return partial(registry.commit, "acme/gelu", body, branch, status=None)

    return prepare


def full_repository(registry):
    """With the file that it starts with, the last request would make 100,001."""
    registry.post(f"{API}/branch/full", {})
    assert copies(50_000, "a{1}/{0}", "full")(registry)().status == 200
    return copies(50_000, "b{1}/{0}", "full")(registry)


def most_refs(registry):
    """Making them by requests would take minutes, so only the last is."""
    with closing(sqlite3.connect(registry.folder / "registry.db")) as database, database:
        ((repo, _, commit),) = database.execute("SELECT * FROM refs")
        rows = [(repo, ref, commit) for ref in names(9998, "refs/heads/n{}")]
        database.executemany("INSERT INTO refs VALUES (?, ?, ?)", rows)
    registry.post(f"{API}/branch/last", {})
    return post(f"{API}/branch/another", dict)(registry)


FORM = {"Content-Type": "application/x-www-form-urlencoded"}
BEYOND_THE_REGISTRY = [
    Case("a path's bytes", "1024 bytes", commit(lambda: commit_body({"a" * 1025: ""}))),
    Case("a path's parts", "32 parts", commit(lambda: commit_body({"a/" * 32 + "a": ""}))),
    Case("a folder's entries", "over 10000 entries", copies(10_001)),
    Case("a commit's operations", "50000 operations", copies(50_001)),
    Case("a commit's line", "128.0 KiB", commit(lambda: commit_body(description="x" * 128 * KIB))),
    Case("a commit's title", "4096 bytes", commit(lambda: commit_body(summary="x" * 4097))),
    Case("a ref's name", "not the name of a branch", post(f"{API}/branch/{'a' * 256}", dict)),
    Case(
        "files to preupload",
        "1000 files",
        post(f"{API}/preupload/main", lambda: {"files": [{}] * 1001}),
    ),
    Case(
        "LFS objects",
        "1000 objects",
        post(
            "/kernels/acme/gelu.git/info/lfs/objects/batch",
            lambda: {"operation": "upload", "objects": [{}] * 1001},
        ),
    ),
    Case(
        "paths asked for",
        "2000 paths",
        post(f"{API}/paths-info/main", lambda: {"paths": names(2001)}),
    ),
    Case(
        "a form's fields",
        "4096 fields",
        post(f"{API}/paths-info/main", lambda: b"a=1&" * MIB, headers=FORM),
    ),
    Case("a search's words", "16 words", get(f"/api/kernels?search={'+'.join(names(17))}")),
    Case("a request's headers", "", get("/", headers={"X-More": "x" * 65 * KIB})),
]

# These change the repository before their request.
BEYOND_A_FULL_REGISTRY = [
    Case("a repository's files", "up to 100000 files", full_repository),
    Case("a repository's refs", "up to 10000 branches", most_refs),
]
