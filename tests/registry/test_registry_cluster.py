"""Two registry processes on one PostgreSQL and one S3 bucket."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.builds import release_files
from support.registry import commit_body, lfs_object
from support.shared_storage import SharedStorage

pytestmark = pytest.mark.full

WEB = "/kernels/acme/gelu"
# More than two of S3's parts.
LARGE = random.Random(6).randbytes(35 << 20)
ADD_LARGE = commit_body(operations=[("lfsFile", {"path": "a.so", **lfs_object(LARGE)})])


@pytest.fixture
def pair(plain_registries, postgres, s3):
    shared = SharedStorage(postgres, s3)
    servers = [plain_registries.make("--part-size", "20MiB", **shared.settings) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda server: server.start(), servers))
    (token,) = {server.token for server in servers} - {None}
    for server in servers:
        server.token = token
    servers[0].create("acme/gelu")
    return servers


def test_concurrent_publishes_through_both_lose_nothing(pair):
    def publish(n):
        return pair[n % 2].publish("acme/gelu", {f"build/v{n}/a": str(n), "same": "same"})

    with ThreadPoolExecutor(12) as pool:
        commits = list(pool.map(publish, range(40)))
    for server in pair:
        history = server.get("/api/kernels/acme/gelu/commits/v1").json
        assert {commit["id"] for commit in history[:-1]} == set(commits)
        for n in range(40):
            assert server.get(f"{WEB}/resolve/v1/build/v{n}/a").text == str(n)
    assert "0 problems" in pair[0].admin("fsck")


def test_each_sees_at_once_what_the_other_changed(pair):
    first, second = pair
    second.get("/api/kernels/acme/gelu/refs")
    settings = "/api/kernels/acme/gelu/settings"
    first.request("PUT", settings, {"private": True}, first.token, status=200)
    second.get("/api/kernels/acme/gelu/refs", 401)


def test_the_parts_of_one_upload_may_go_to_either(pair):
    first, second = pair
    upload = first.batch("acme/gelu", LARGE, transfers=["multipart"])["actions"]["upload"]
    first.request("PUT", upload["header"]["00001"], LARGE[: 20 << 20], status=200)
    first.kill()
    moved = upload["header"]["00002"].removeprefix(first.url)
    second.request("PUT", moved, LARGE[20 << 20 :], status=200)
    second.post(upload["href"].removeprefix(first.url), {}, token=None)
    second.commit("acme/gelu", ADD_LARGE)
    assert second.get(f"{WEB}/resolve/main/a.so").body == LARGE
    tail = second.get(f"{WEB}/resolve/main/a.so", 206, headers={"Range": "bytes=30000001-"})
    assert tail.body == LARGE[30000001:]


def test_killing_one_in_mid_upload_leaves_the_other_consistent(pair):
    first, second = pair
    upload = first.begin_upload(first.upload_url("acme/gelu", LARGE), LARGE)
    first.kill()
    upload.close()
    second.commit("acme/gelu", ADD_LARGE, status=422)
    assert "0 files: 0 problems" in second.admin("fsck")

    second.request("PUT", second.upload_url("acme/gelu", LARGE), LARGE, status=200)
    second.commit("acme/gelu", ADD_LARGE)
    assert first.start().get(f"{WEB}/resolve/main/a.so").body == LARGE
    assert first.staged_files() == []


def test_it_recovers_when_postgresql_comes_back(pair, postgres):
    postgres.stop()
    try:
        pair[0].get("/healthz", 503)
        pair[0].get("/api/kernels/acme/gelu/refs", 503)
    finally:
        postgres.start()
    for server in pair:
        server.publish("acme/gelu", {"a": server.url})


def test_downloads_may_be_redirected_to_s3(plain_registries, postgres, s3, tmp_path):
    from huggingface_hub import snapshot_download

    registry = plain_registries(**SharedStorage(postgres, s3, "redirect").settings)
    files = release_files("gelu", ["torch-cpu"], files={"_ops.so": LARGE[:5000], "empty": b""})
    registry.publish("acme/gelu", files, private=True)
    path = "build/torch-cpu/_ops.so"
    url = registry.get(f"{WEB}/resolve/v1/{path}", 302, token=registry.token).headers["Location"]
    assert url.startswith(s3.url)
    assert registry.get(url).headers["Content-Type"] == "application/octet-stream"
    registry.get(url.replace("Expires=900", "Expires=901"), 403)

    where = {"endpoint": registry.url, "token": registry.token, "cache_dir": tmp_path / "cache"}
    snapshot_download(
        "acme/gelu", repo_type="kernel", revision="v1", local_dir=tmp_path / "copy", **where
    )
    assert {name: (tmp_path / "copy" / name).read_bytes() for name in files} == files


def test_wrong_credentials_stop_the_start(plain_registries, postgres, s3):
    registry = plain_registries.make(**SharedStorage(postgres, s3).settings)
    registry.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    assert "S3 answered 403" in registry.admin("serve", "--listen", "127.0.0.1:0", status=1)


def test_a_real_server_takes_the_signed_completion_of_a_large_upload(pair):
    content = bytes(17 << 20)
    pair[0].publish("acme/large", {"table.bin": content})
    assert pair[1].get("/kernels/acme/large/resolve/v1/table.bin").body == content
