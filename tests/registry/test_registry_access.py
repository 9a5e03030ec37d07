import base64
import json
import socket
import ssl
import stat
import subprocess
from urllib.parse import urlsplit

from support.builds import release_files
from support.registry import commit_body, connect, lfs_object
from support.waiting import wait_until

LIBRARY = b"\0secret kernel"
FILES = {**release_files("gelu", ["torch-cpu"]), "a.so": LIBRARY}
OID = lfs_object(LIBRARY)["oid"]
BATCH = {"objects": [lfs_object(LIBRARY)]}
READS = [
    ("GET", "/api/kernels/{}", None),
    ("GET", "/api/kernels/{}/revision/v1", None),
    ("GET", "/api/kernels/{}/refs", None),
    ("GET", "/api/kernels/{}/tree/v1", None),
    ("GET", "/api/kernels/{}/commits/v1", None),
    ("GET", "/api/kernels/{}/discussions", None),
    ("GET", "/api/kernels/{}/discussions/1", None),
    ("GET", "/api/kernels/{}/auth-check", None),
    ("POST", "/api/kernels/{}/paths-info/v1", {"paths": ["a.so"]}),
    ("GET", "/kernels/{}", None),
    ("GET", "/kernels/{}/tree/v1", None),
    ("GET", "/kernels/{}/commit/v1", None),
    ("GET", "/kernels/{}/discussions/1", None),
    ("GET", "/kernels/{}/resolve/v1/a.so", None),
    ("GET", "/kernels/{}.git/info/lfs/objects/" + OID, None),
    ("POST", "/kernels/{}.git/info/lfs/objects/batch", {"operation": "download", **BATCH}),
]
WRITES = [
    ("GET", "/api/kernels/{}/auth-check/write", None),
    ("POST", "/api/kernels/{}/preupload/v1", {"files": []}),
    ("POST", "/api/kernels/{}/commit/v1", commit_body({"new": "x"})),
    ("POST", "/api/kernels/{}/branch/v2", {}),
    ("DELETE", "/api/kernels/{}/branch/v2", None),
    ("POST", "/api/kernels/{}/tag/v1", {"tag": "r1"}),
    ("DELETE", "/api/kernels/{}/tag/r1", None),
    ("POST", "/api/kernels/{}/discussions", {"title": "Try", "pullRequest": True}),
    ("POST", "/api/kernels/{}/discussions/1/status", {"status": "open"}),
    ("POST", "/api/kernels/{}/discussions/1/merge", {}),
    ("PUT", "/api/kernels/{}/settings", {"private": True}),
    ("POST", "/kernels/{}.git/info/lfs/objects/batch", {"operation": "upload", **BATCH}),
    ("POST", "/kernels/{}.git/info/lfs/objects/verify", lfs_object(LIBRARY)),
]


def publish(registry, repo, private=False):
    registry.publish(repo, FILES, private=private)
    registry.post(f"/api/kernels/{repo}/commit/v1?create_pr=1", commit_body({"pr": "x"}))


def statuses(registry, routes, repo, token):
    return {registry.request(m, url.format(repo), body, token).status for m, url, body in routes}


def test_a_private_repository_cannot_be_told_from_a_missing_one(registry):
    publish(registry, "acme/hidden", private=True)
    stranger = registry.new_token("--write", "zeta")
    for token in [None, "hf_other_hub", stranger]:
        for method, url, body in READS + WRITES:
            hidden, absent = (
                registry.request(method, url.format(repo), body, token)
                for repo in ("acme/hidden", "acme/absent")
            )
            assert hidden.status == absent.status == (404 if token == stranger else 401), url
            assert hidden.text.replace("acme/hidden", "acme/absent") == absent.text
        for url in ["/api/kernels", "/api/kernels?author=acme", "/", "/?q=acme&backend=cpu"]:
            assert "acme/hidden" not in registry.get(url, token=token).text
        registry.get("/api/organizations/acme/overview", 404, token=token)

    reader = registry.new_token("--read", "ACME")
    assert statuses(registry, READS, "acme/hidden", reader) == {200}
    for url in ["/api/kernels", "/?q=acme&backend=cpu"]:
        assert "acme/hidden" in registry.get(url, token=reader).text


def test_knowing_a_hash_gives_no_private_bytes(registry):
    publish(registry, "acme/hidden", private=True)
    as_stranger = {"token": registry.new_token("--write", "zeta")}
    registry.create("zeta/mine", **as_stranger)
    assert "upload" in registry.batch("zeta/mine", LIBRARY, **as_stranger)["actions"]
    assert registry.batch("zeta/mine", LIBRARY, "download", **as_stranger)["error"]["code"] == 404
    registry.get(f"/kernels/zeta/mine.git/info/lfs/objects/{OID}", 404, **as_stranger)
    claim = commit_body(operations=[("lfsFile", {"path": "a.so", **lfs_object(LIBRARY)})])
    registry.commit("zeta/mine", claim, status=422, **as_stranger)


def test_writes_need_the_write_scope_of_their_namespace(registry):
    publish(registry, "acme/gelu")
    reader = registry.new_token("--read", "*", "--write", "zeta")
    writer = registry.new_token("--name", "ci", "--write", "acme")
    assert statuses(registry, READS, "acme/gelu", "hf_other_hub") == {200}
    assert statuses(registry, WRITES, "acme/gelu", None) == {401}
    assert statuses(registry, WRITES, "acme/gelu", reader) == {403}
    assert statuses(registry, WRITES, "acme/gelu", writer) == {200}

    registry.create("acme/new", token=reader, status=403)
    named = {"organization": "acme", "name": "gelu", "type": "kernel"}
    registry.request("DELETE", "/api/repos/delete", named, reader, status=403)
    account = registry.get("/api/whoami-v2", token=writer).json
    assert (account["name"], [org["name"] for org in account["orgs"]]) == ("ci", ["acme"])


def test_a_browsers_password_reads_but_never_writes(registry):
    publish(registry, "acme/hidden", private=True)
    basic = {"Authorization": "Basic " + base64.b64encode(f"x:{registry.token}".encode()).decode()}
    assert registry.get("/sign-in", 401).headers["WWW-Authenticate"].startswith("Basic ")
    registry.get("/sign-in", 303, headers=basic)
    registry.get("/kernels/acme/hidden", headers=basic)
    registry.create("acme/new", token=None, headers=basic, status=401)


def test_a_private_registry_answers_nothing_without_a_token(registries):
    registry = registries("--private")
    publish(registry, "acme/gelu")
    assert statuses(registry, READS + WRITES, "acme/gelu", None) == {401}
    for url in ["/", "/api/kernels", "/api/organizations/acme/overview", "/metrics"]:
        registry.get(url, 401)
    registry.get("/healthz")

    stranger = registry.new_token("--read", "zeta")
    assert statuses(registry, READS, "acme/gelu", stranger) == {404}
    assert registry.get("/api/kernels", token=stranger).json == []
    assert statuses(registry, READS, "acme/gelu", registry.new_token("--read", "acme")) == {200}
    registry.request("PUT", registry.upload_url("acme/gelu", b"new"), b"new", status=200)


def test_tokens_are_stored_hashed_and_end_when_revoked_or_expired(registry):
    assert stat.S_IMODE((registry.folder / "admin-token").stat().st_mode) == 0o600
    made = json.loads(
        registry.admin("token create", "--write", "acme", "--expires", "9d", "--json")
    )
    expired = registry.new_token("--read", "acme", "--expires", "0s")
    registry.create("acme/gelu", token=made["token"])
    url = registry.upload_url("acme/gelu", LIBRARY, token=made["token"])

    registry.admin("token revoke", made["id"])
    registry.request("PUT", url, LIBRARY, status=403)
    for token in (made["token"], expired):
        registry.get("/api/whoami-v2", 401, token=token)
    listed = json.loads(registry.admin("token list", "--json"))["tokens"]
    assert [token["state"] for token in listed] == ["active", "revoked", "expired"]
    assert "write:acme" in registry.admin("token list")

    kept = registry.state.run_sql("SELECT * FROM tokens") + registry.admin("audit") + registry.log
    for secret in (made["token"], registry.token, urlsplit(url).query):
        assert secret not in kept
    assert "needs a scope" in registry.admin("token create", status=2)
    assert "not a namespace" in registry.admin("token create", "--read", "a/b", status=2)


def test_the_audit_log_says_who_wrote_what(registry):
    as_ci = {"token": registry.new_token("--name", "ci", "--write", "acme")}
    registry.create("acme/gelu", **as_ci)
    registry.request("PUT", registry.upload_url("acme/gelu", LIBRARY, **as_ci), LIBRARY)
    commit = registry.commit("acme/gelu", commit_body({"a": "1"}), **as_ci).json["commitOid"]
    registry.commit("acme/gelu", commit_body({"absent": None}), status=404, **as_ci)
    named = {"organization": "acme", "name": "gelu", "type": "kernel"}
    registry.request("DELETE", "/api/repos/delete", named, registry.token, status=200)

    events = json.loads(registry.admin("audit", "--json", "--since", "1d"))["events"]
    assert [(event["actor"], event["action"]) for event in events] == [
        *[("operator", "token.create")] * 2,
        ("ci", "namespace.create"),
        ("ci", "repo.create"),
        ("ci", "ref.create"),
        ("ci", "upload"),
        ("ci", "commit"),
        ("admin", "repo.delete"),
    ]
    assert [events[-2][key] for key in ("address", "subject", "detail")] == [
        "127.0.0.1",
        "kernels/acme/gelu",
        f"refs/heads/main {commit}",
    ]


def test_it_serves_tls(registries, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(make.split() + names, check=True, capture_output=True)
    registry = registries("--tls-cert", cert, "--tls-key", key)
    registry.tls_context = ssl.create_default_context(cafile=cert)
    registry.publish("acme/gelu", FILES)
    assert registry.upload_url("acme/gelu", b"new").startswith("https://127.0.0.1:")
    assert registry.get("/kernels/acme/gelu/resolve/v1/a.so").body == LIBRARY

    wrong = ["--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", cert]
    assert "cannot serve TLS" in registry.admin("serve", *wrong, status=2)


def test_what_is_too_large_or_too_deep_is_refused_with_the_limit(registries):
    limits = ["--max-file-size", "1KiB", "--max-request-size", "4KiB", "--max-commit-size", "8KiB"]
    registry = registries(*limits)
    registry.publish("acme/gelu", {"fits": "x" * 1024}, "main")
    announce = {"files": [{"path": "big", "size": 1025}]}
    for answer, words in [
        (registry.post("/api/kernels/acme/gelu/preupload/main", announce, 413), "up to 1.0 KiB"),
        (registry.commit("acme/gelu", commit_body({"a": "x" * 1025}), status=413), "up to 1.0 KiB"),
        (registry.commit("acme/gelu", b" " * 8193, status=413), "up to 8192 bytes"),
        (registry.post("/api/repos/create", iter([b" " * 3000] * 2), 413), "up to 4096 bytes"),
        (registry.post("/api/repos/create", b"[" * 2000 + b"]" * 2000, 400), "64"),
    ]:
        assert words in answer.json["error"]
    assert registry.batch("acme/gelu", b"x" * 1025)["error"]["code"] == 413
    # The answer comes although none of the announced body is sent.
    registry.post("/api/repos/create", status=413, headers={"Content-Length": str(1 << 40)})


def test_connections_beyond_the_limit_are_told_to_come_back(registries):
    registry = registries("--max-connections", "2", "--idle-time", "1h")
    held = [connect(registry.url) for _ in range(2)]
    for connection in held:
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"
    assert registry.get("/healthz", 503).headers["Retry-After"] == "1"
    for connection in held:
        connection.close()
    wait_until(lambda: registry.request("GET", "/healthz").status == 200)


def test_a_silent_connection_is_closed(registries):
    address = urlsplit(registries("--idle-time", "1s").url)
    with socket.create_connection((address.hostname, address.port), timeout=50) as silent:
        silent.sendall(b"GET /healthz HT")
        assert silent.recv(1) == b""


def test_khub_tells_an_ended_token_from_one_that_may_not_read(registry, khub):
    registry.publish("acme/hidden", {"a": "1"}, private=True)
    token = registry.new_token("--name", "other", "--read", "zeta")
    khub.use_hub(registry.url, token)
    assert "the token may not read it" in khub("info", "acme/hidden", status=3).err

    (line,) = [line for line in registry.admin("token list").splitlines() if " other " in line]
    registry.admin("token revoke", line.split()[0])
    assert "refuses the token" in khub("info", "acme/hidden", status=4).err


def test_khub_is_told_to_log_in_whatever_else_it_suggests(registry, registries, khub):
    registry.publish("acme/fused-ops", {"a": "1"})
    registry.publish("acme/fused-ops2", {"a": "1"}, private=True)
    hint = khub.use_hub(registry.url).json("info", "acme/fused-ops2", status=3)["error"]["hint"]
    assert "did you mean `acme/fused-ops`?" in hint
    assert "khub auth login" in hint

    khub.use_hub(registries("--private").url)
    assert "did you mean" not in khub("info", "flash-attn", status=3).err
    assert "needs a token" in khub("search", "gelu", status=4).err
