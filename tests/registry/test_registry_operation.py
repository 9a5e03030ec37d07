import http.client
import random
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support.cli import KHUB, ROOT
from support.registry import blob_key, commit_body
from support.waiting import wait_until

WEB = "/kernels/acme/gelu"
LIBRARY = b"\0" + random.Random(4).randbytes(400_000)


def test_khub_serve_runs_the_server_and_prints_its_url_first(khub, plain_registries):
    server = khub.start("serve", "--private", "data", "--listen", "127.0.0.1:0")
    try:
        client = plain_registries.make()
        client.url = server.stdout.readline().strip()
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+", client.url)
        client.get("/api/kernels", 401)
        client.get("/api/kernels", token=(khub.cwd / "data" / "admin-token").read_text().strip())
        taken = khub("serve", "other", "--listen", client.url.removeprefix("http://"), status=1)
        assert "Address already in use" in taken.err
    finally:
        server.terminate()
        server.communicate()
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--listen", "8080"], "not an address"),
        (["--max-file-size", "1GB"], "not a size"),
        (["--idle-time", "soon"], "not a length of time"),
        (["--refresh", "5m"], "needs `--upstream`"),
        (["--upstream", "hub"], "hub"),
        (["--tls-cert", "cert.pem"], "go together"),
        (["--database", "mysql://127.0.0.1:1"], "postgresql://"),
        (["--blobs", "s3://b?endpoint=http://127.0.0.1:1"], "AWS_ACCESS_KEY_ID"),
        (["--blobs", "s3://b?endpoint=http://127.0.0.1:1&zone=1"], "`zone`"),
    ],
)
def test_a_bad_option_is_named(khub, options, words):
    assert words in khub.run(KHUB, "serve", "data", *options, status=2).err


def test_health_metrics_and_one_log_line_for_each_request(registry):
    registry.publish("acme/gelu", {"a.so": LIBRARY})
    registry.get(f"{WEB}/resolve/v1/a.so")
    registry.get(f"{WEB}/resolve/v1/%0Aabsent", 404)
    assert registry.get("/healthz").text == "ok\n"
    wait_until(lambda: registry.log.count(" ms=") == 6)
    line = rf"^\S+Z 127.0.0.1 - GET {WEB}/resolve/v1/a.so 200 in=0 out={len(LIBRARY)} ms=[\d.]+$"
    assert re.search(line, registry.log, re.MULTILINE)

    lines = registry.get("/metrics").text.splitlines()
    samples = dict(line.split() for line in lines if not line.startswith("#"))
    assert samples['khub_requests_total{route="resolve",status="404"}'] == "1"
    assert samples['khub_request_seconds_bucket{le="+Inf"}'] == "6"
    assert int(samples["khub_sent_bytes_total"]) > len(LIBRARY)
    registry.state.remove("storage-id")
    registry.get("/healthz", 503)


def test_shutdown_refuses_new_clients_and_finishes_an_upload(registry):
    registry.create("acme/gelu")
    upload = registry.begin_upload(registry.upload_url("acme/gelu", LIBRARY), LIBRARY)
    registry.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in registry.log)
    with pytest.raises(ConnectionError):
        registry.get("/healthz")
    upload.send(LIBRARY[len(LIBRARY) // 2 :])
    assert upload.getresponse().status == 200
    assert registry.process.wait() == 0
    assert "actions" not in registry.start().batch("acme/gelu", LIBRARY)


def test_every_acknowledged_commit_survives_a_kill(registry):
    registry.create("acme/gelu")
    token, acknowledged = registry.token, {}

    def publish_until_killed(writer):
        for n in range(10_000):
            content = f"{writer} {n} {len(acknowledged)}"
            try:
                answer = registry.commit("acme/gelu", commit_body({writer: content}))
            except (OSError, http.client.HTTPException):
                return
            acknowledged[answer.json["commitOid"]] = (writer, content)

    for goal in (5, 10, 15):
        writers = [threading.Thread(target=publish_until_killed, args=name) for name in "abc"]
        for writer in writers:
            writer.start()
        wait_until(lambda goal=goal: len(acknowledged) >= goal)
        registry.kill()
        for writer in writers:
            writer.join()
        registry.start()

    history = registry.get("/api/kernels/acme/gelu/commits/main?limit=1000").json
    assert set(acknowledged) <= {commit["id"] for commit in history}
    for commit, (path, content) in acknowledged.items():
        assert registry.get(f"{WEB}/resolve/{commit}/{path}").text == content
    assert "0 problems" in registry.admin("fsck")
    assert (registry.token, registry.staged_files()) == (token, [])


def test_bytes_are_synced_before_the_commit_is_acknowledged(plain_registries, tmp_path):
    trace = tmp_path / "trace"
    calls = "trace=fsync,fdatasync,rename,renameat,renameat2,sendmsg,sendto"
    registry = plain_registries(launcher=["strace", "-Dfyo", trace, "-e", calls])
    registry.publish("acme/gelu", {"a.so": LIBRARY})
    wait_until(lambda: trace.read_text().count("HTTP/1.1 200") == 3)
    during_commit = trace.read_text().split("HTTP/1.1 200")[2]
    steps = [r"sync\(\d+<\S*/staging/", "rename", r"sync\(\d+<\S*/blobs/\w\w>", r"sync\(\S*db-wal"]
    assert re.search(".*".join(steps), during_commit, re.DOTALL)


def check_a_full_disk_harms_nothing(registry):
    registry.publish("acme/gelu", {"a.so": LIBRARY})
    large = random.Random(5).randbytes(9 << 20)
    registry.request("PUT", registry.upload_url("acme/gelu", large), large, status=507)
    refused = registry.commit("acme/gelu", commit_body({"a.so": large}), "v1", status=507)
    assert "full" in refused.json["error"]
    assert registry.get(f"{WEB}/resolve/v1/a.so").body == LIBRARY
    assert registry.staged_files() == []
    registry.publish("acme/gelu", {"small": "x"})


def test_a_write_that_fails_midway_harms_nothing(registries):
    registry = registries(launcher=["prlimit", f"--fsize={4 << 20}"])
    check_a_full_disk_harms_nothing(registry)
    assert "0 problems" in registry.admin("fsck")


@pytest.mark.full
def test_a_really_full_disk_harms_nothing(plain_registries, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    registry = plain_registries.make()
    registry.folder.mkdir()
    mount = 'mount -t tmpfs -o size=6m tmpfs "$0" && exec "$@"'
    registry.launcher = ["unshare", "-rm", "sh", "-c", mount, registry.folder]
    registry.start()
    registry.folder = Path(f"/proc/{registry.process.pid}/root{registry.folder}")
    registry.token = (registry.folder / "admin-token").read_text().strip()
    check_a_full_disk_harms_nothing(registry)

    with pytest.raises(OSError, match="No space"):
        (registry.folder / "filler").write_bytes(bytes(6 << 20))
    registry.create("acme/other", status=507)
    assert registry.get(f"{WEB}/resolve/v1/a.so").body == LIBRARY
    (registry.folder / "filler").unlink()
    registry.publish("acme/other", {"small": "x"})
    shutil.copytree(registry.folder, tmp_path / "after")
    registry.folder = tmp_path / "after"
    assert "0 problems" in registry.admin("fsck")


def test_fsck_finds_damage_and_an_upload_repairs_it(registry):
    files = {"a.so": LIBRARY, "b": b"bbb", "c/d": b"ccc"}
    registry.publish("acme/gelu", files)
    registry.state.write(blob_key(LIBRARY), LIBRARY[::-1])
    assert "0 problems" in registry.admin("fsck", "--quick")
    registry.state.write(blob_key(b"bbb"), b"b")
    registry.state.remove(blob_key(b"ccc"))
    found = registry.admin("fsck", "--repair", status=5)
    for fault in ["has the wrong bytes", "has the wrong size", "is missing"]:
        assert f"{fault} (used by acme/gelu)" in found
    registry.get(f"{WEB}/resolve/v1/a.so", 500)
    assert "`c/d` of commit" in registry.admin("fsck", status=5)

    registry.publish("acme/gelu", files)
    assert "0 problems" in registry.admin("fsck")
    registry.state.run_sql("UPDATE folders SET entries = '[]'")
    assert "missing or damaged" in registry.admin("fsck", status=5)


def test_gc_removes_only_what_no_commit_needs(registries):
    registry = registries("--part-size", "256KiB")
    registry.publish("acme/gelu", {"a": "old", "b": "shared"})
    registry.publish("acme/gelu", {"a": "new"})
    registry.publish("acme/gone", {"a": "own", "b": "shared"})
    named = {"organization": "acme", "name": "gone", "type": "kernel"}
    registry.request("DELETE", "/api/repos/delete", named, registry.token, status=200)
    registry.request("PUT", registry.upload_url("acme/gelu", b"pending"), b"pending", status=200)
    parts = registry.batch("acme/gelu", LIBRARY, transfers=["multipart"])["actions"]["upload"]
    registry.request("PUT", parts["header"]["00001"], LIBRARY[: 256 << 10], status=200)

    assert "would remove 3 files" in registry.admin("gc", "--min-age", "0", "--dry-run")
    assert "removed 1 file (3 B)" in registry.admin("gc")
    assert "removed 2 files" in registry.admin("gc", "--min-age", "0")
    assert registry.state.keys("blobs") == sorted(map(blob_key, [b"old", b"new", b"shared"]))
    assert registry.state.keys("parts") == []
    assert "0 problems" in registry.admin("fsck")


def test_gc_beside_publishing_never_breaks_a_commit(registry):
    registry.create("acme/gelu")
    collector = threading.Thread(
        target=lambda: [registry.admin("gc", "--min-age", "0") for _ in range(10)]
    )
    collector.start()
    n = 0
    while collector.is_alive():
        n += 1
        answer = registry.commit("acme/gelu", commit_body({"a": str(n)}), status=None)
        assert answer.status in (200, 422)
    assert "0 problems" in registry.admin("fsck")


def test_copy_is_a_backup_that_can_be_renewed_and_restored(registries, plain_registries):
    source, backup, restored = registries(), plain_registries.make(), registries.make()
    commit = source.publish("acme/gelu", {"a.so": LIBRARY}, private=True)
    assert "1 repository, with 1 new file" in source.admin("copy", backup.folder)
    source.publish("acme/relu", {"a.so": LIBRARY, "b": "b"})
    assert "--overwrite" in source.admin("copy", backup.folder, status=2)
    assert "2 repositories, with 1 new file" in source.admin("copy", backup.folder, "--overwrite")
    assert "same registry" in backup.admin("copy", backup.folder, "--overwrite", status=2)

    backup.env = restored.env
    backup.admin("copy", restored.folder, *(o.replace("--", "--to-") for o in restored.storage))
    restored.start().get(f"{WEB}/resolve/{commit}/a.so", 401)
    assert restored.get(f"{WEB}/resolve/{commit}/a.so", token=source.token).body == LIBRARY
    assert restored.admin("audit") == source.admin("audit")
    assert "0 problems" in restored.admin("fsck")


def test_files_of_another_registry_are_never_taken_for_garbage(registry):
    registry.publish("acme/gelu", {"a": "kept"})
    registry.state.write("storage-id", b"another")
    assert "different registries" in registry.admin("gc", "--min-age", "0", status=2)


def test_a_database_of_the_first_schema_opens(registries):
    registry = registries.make()
    registry.folder.mkdir()
    script = (ROOT / "tests" / "golden" / "registry-1.sql").read_text()
    for statement in script.split(";\n")[:-1]:
        registry.state.run_sql(statement)
    registry.state.write("storage-id", b"0123456789abcdef0123456789abcdef")
    for content in (b"x = 1\n", b"\0library"):
        registry.state.write(blob_key(content), content)

    registry.start().token = "khub_golden"
    assert registry.get(f"{WEB}/resolve/v1/build/torch-cpu/_ops.so").body == b"\0library"
    assert registry.get("/api/kernels").json[0]["supportedDriverFamilies"] == ["cpu"]
    registry.post("/api/kernels/acme/gelu/discussions/1/merge")
    assert "0 problems" in registry.admin("fsck")
    assert registry.state.run_sql("SELECT number FROM migrations").split() == ["1", "2"]


def test_a_newer_schema_is_refused(registry):
    registry.state.run_sql("INSERT INTO migrations VALUES (99)")
    assert "schema 99" in registry.admin("serve", "--listen", "127.0.0.1:0", status=1)
