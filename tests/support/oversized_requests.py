"""Requests beyond each limit of the registry."""

from support.caches import MIB
from support.oversized_inputs import API, KIB, Case, names
from support.registry import commit_body, lfs_object


def post(path, make, **options):
    """A registry's case sends its request, to `acme/gelu`, and returns the answer."""
    return lambda registry: registry.post(path, make(), status=None, **options)


def commit(make):
    return post(f"{API}/commit/main", make)


def copies(count, pattern="n{}"):
    def send(registry):
        if "actions" in registry.batch("acme/gelu", b"x"):
            registry.request("PUT", registry.upload_url("acme/gelu", b"x"), b"x", status=200)
        lines = [("lfsFile", {"path": path, **lfs_object(b"x")}) for path in names(count, pattern)]
        return registry.commit("acme/gelu", commit_body(operations=lines), status=None)

    return send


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
    Case(
        "a search's words",
        "16 words",
        lambda registry: registry.get(f"/api/kernels?search={'+'.join(names(17))}", None),
    ),
    Case(
        "a request's headers",
        "",
        lambda registry: registry.get("/", None, headers={"X-More": "x" * 65 * KIB}),
    ),
]
