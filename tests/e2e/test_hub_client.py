"""The hub client, through `khub install`, against a hub that answers as huggingface.co does."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest

from support.caches import MIB, add_kernel, install_words, leftovers, noise, stored_builds
from support.certificates import LoopbackCertificate
from support.http_server import Response
from support.nginx import Http2Front
from support.plain_hub import PlainHub

READ_ROUTES = ["refs", "overview", "tree", "resolve", "resolve-cache", "cdn"]
SMALL = {"a b+#.py": "a = 1\n", "sub/b.py": "b = 2\n" * 2000, "data.bin": noise(9000)}


@pytest.fixture
def hub(plain_hub, khub):
    khub.use_hub(plain_hub.url)
    return plain_hub


def test_a_paged_listing_and_both_redirects_give_the_right_files(hub, khub):
    build = add_kernel(hub, files={**SMALL, **{f"m{n}.py": f"n = {n}" for n in range(150)}})
    hub.page_size = 40
    hub.server.delay = 0.02
    khub(*install_words())

    assert stored_builds(khub.cache) == [build]
    assert hub.downloads() == sorted(f"build/torch-cpu/{path}" for path in build)
    assert 8 < hub.server.most_in_flight <= 64
    assert hub.server.connections < len(hub.requests) / 3


def test_an_update_downloads_only_what_changed(hub, khub):
    add_kernel(hub, files=SMALL)
    khub(*install_words())
    build = add_kernel(hub, files={**SMALL, "a b+#.py": "a = 2\n"})
    hub.requests.clear()
    khub(*install_words("gelu", "--upgrade"))

    assert build in stored_builds(khub.cache)
    assert hub.downloads() == ["build/torch-cpu/a b+#.py", "build/torch-cpu/metadata.json"]


def test_the_token_stays_with_its_origin_and_out_of_the_log(hub, khub):
    add_kernel(hub, files=SMALL)
    hub.repo("acme/gelu", private=True)
    result = khub(*install_words("gelu", "-v"), env={"HF_TOKEN": hub.token})

    assert {(r.origin, r.token) for r in hub.requests} == {
        (hub.url, hub.token),
        (hub.cdn_url, None),
    }
    assert "/refs" in result.err
    assert hub.token not in result.err + result.out
    assert "signature=" not in result.err


def test_the_token_follows_neither_a_redirect_nor_a_link_to_another_port(hub, khub):
    add_kernel(hub, files=SMALL)
    other = hub.server.listen()
    hub.page_size = 2

    def moved(request, answer):
        return Response(302, headers={"Location": other + request.target})

    def next_page_elsewhere(request, answer):
        response = answer()
        response.headers["Link"] = response.headers["Link"].replace(hub.url, other)
        return response

    hub.fail("refs", moved)
    hub.fail("tree", next_page_elsewhere, path="*/torch-cpu")
    khub(*install_words(), env={"HF_TOKEN": hub.token})
    assert {(r.route, r.token) for r in hub.requests if r.origin == other} == {("refs", None)}


@pytest.mark.parametrize(
    ("settings", "token", "status", "words"),
    [
        ({"private": True}, None, 3, "private"),
        ({"gated": True}, None, 4, "gated"),
        ({"private": True}, "hf_wrong", 4, "refuses the token"),
    ],
)
def test_a_refusal_names_its_cause(hub, khub, settings, token, status, words):
    add_kernel(hub)
    hub.repo("acme/gelu", **settings)
    assert words in khub(*install_words(), env={"HF_TOKEN": token}, status=status).err


@pytest.mark.parametrize("fault", [429, 503, "drop", "reset", "stall", "stall-midway", "long-body"])
def test_a_passing_fault_on_every_route_is_overcome(hub, khub, fault):
    build = add_kernel(hub, files=SMALL)
    faults = [hub.fail(route, fault) for route in READ_ROUTES]
    is_stall = str(fault).startswith("stall")
    khub(*install_words(), env={"KHUB_HTTP_TIMEOUT": 1 if is_stall else None})
    assert stored_builds(khub.cache) == [build]
    assert all(injected.hits for injected in faults)


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_requested_pause_is_kept(hub, khub, headers):
    add_kernel(hub)
    hub.fail("refs", 429, headers=headers)
    assert "waiting 1 s" in khub(*install_words()).err
    first, second = hub.seen("refs")
    assert second.arrived - first.arrived >= 1


def test_a_pause_of_an_hour_is_reported_and_not_waited_for(hub, khub):
    add_kernel(hub)
    hub.fail("refs", 429, headers={"Retry-After": "3600"})
    assert "3600 s" in khub(*install_words(), status=4).err


@pytest.mark.parametrize("route", READ_ROUTES)
@pytest.mark.parametrize(
    ("fault", "words"),
    [(500, "answered 500"), ("login-page", "web page"), ("redirect-loop", "more than 10 times")],
)
def test_a_lasting_fault_is_named_and_leaves_nothing(hub, khub, route, fault, words):
    build = add_kernel(hub, files=SMALL)
    hub.fail(route, fault, times=None)
    assert words in khub(*install_words(), env={"KHUB_HTTP_RETRIES": 0}, status=4).err
    assert (stored_builds(khub.cache), leftovers(khub.cache)) == ([], [])

    hub.faults.clear()
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]


def test_a_listing_that_pages_for_ever_is_refused(hub, khub):
    add_kernel(hub)
    hub.fail("tree", "endless-pages", times=None, path="*/torch-cpu")
    assert "does not end" in khub(*install_words(), status=4).err
    assert stored_builds(khub.cache) == []


def test_a_silent_hub_is_given_up_on(hub, khub):
    add_kernel(hub)
    hub.fail("*", "stall", times=None)
    assert "silent" in khub(*install_words(), env={"KHUB_HTTP_TIMEOUT": 0.2}, status=4).err
    assert len(hub.seen("refs")) <= 3


@pytest.mark.parametrize("fault", ["corrupt", "long-unannounced-body"])
@pytest.mark.parametrize("path", ["sub/b.py", "data.bin", "large.bin", "metadata.json"])
def test_other_bytes_than_were_listed_never_enter_the_store(hub, khub, fault, path):
    add_kernel(hub, files={**SMALL, "large.bin": noise(MIB)})
    hub.fail("content", fault, times=None, path=f"*/{path}")
    assert path in khub(*install_words(), status=5).err
    assert (list(khub.cache.glob("*/blobs/*")), leftovers(khub.cache)) == ([], [])


@pytest.mark.parametrize("path", ["build/torch-cpu/../../../../../x", "/x", "build/torch-cpu/\x1b"])
def test_an_unsafe_path_in_a_listing_is_refused(hub, khub, path):
    add_kernel(hub)
    entry = {"type": "file", "path": path, "oid": "a" * 40, "size": 1}
    hub.fail("tree", Response.of_json([entry]), times=None, path="*/torch-cpu")
    result = khub(*install_words(), status=5)
    assert "refusing the path" in result.err
    assert "\x1b" not in result.err


def test_offline_opens_no_connection(hub, khub):
    add_kernel(hub)
    assert khub.json(*install_words("gelu", "--offline"), status=4)["error"]["code"] == "offline"
    assert hub.server.connections == 0


class Proxy(socketserver.StreamRequestHandler):
    """Notes each connection's first line, and passes it on to that port of loopback."""

    rbufsize = 0

    def handle(self):
        first = self.rfile.readline()
        method, target, _ = first.decode().split()
        self.server.seen.append(f"{method} {target}")
        port = int(target.removeprefix("http://").split("/")[0].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            if method == "CONNECT":
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                far.sendall(first)
            peer_of = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(peer_of), [], [])[0][0]).recv(65536):
                peer_of[ready].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.daemon_threads = True
        server.seen = []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def tls_hub(khub, tmp_path):
    certificate = LoopbackCertificate(tmp_path)
    with PlainHub(tls=certificate.server_context()) as hub:
        khub.use_hub(hub.url).env["SSL_CERT_FILE"] = certificate.path
        yield hub


def test_a_private_authority_counts_only_when_it_is_named(tls_hub, khub):
    build = add_kernel(tls_hub, files=SMALL)
    assert "SSL_CERT_FILE" in khub(*install_words(), env={"SSL_CERT_FILE": None}, status=4).err
    assert tls_hub.requests == []
    khub(*install_words())
    assert stored_builds(khub.cache) == [build]


def test_https_is_never_left_for_plain_http(tls_hub, khub):
    add_kernel(tls_hub)
    plain = tls_hub.server.listen()
    tls_hub.fail("refs", Response(302, headers={"Location": plain + "/refs"}))
    assert "from HTTPS to plain" in khub(*install_words(), status=4).err
    assert plain not in {request.origin for request in tls_hub.requests}


def test_https_goes_through_the_proxy_unless_exempt(tls_hub, khub, proxy):
    add_kernel(tls_hub, files=SMALL)
    khub(*install_words(), env={"HTTPS_PROXY": proxy.url, "NO_PROXY": "localhost"})
    assert set(proxy.seen) == {"CONNECT " + tls_hub.url.removeprefix("https://")}
    assert tls_hub.seen("cdn")


def test_plain_http_goes_through_the_proxy_except_to_loopback(hub, khub, proxy):
    add_kernel(hub)
    khub(*install_words(), env={"HTTP_PROXY": proxy.url})
    assert proxy.seen == []

    named = hub.url.replace("127.0.0.1", "hub.localhost")
    khub(*install_words("gelu", "--upgrade", "--hub", named), env={"HTTP_PROXY": proxy.url})
    assert proxy.seen
    assert all(line.startswith(f"GET {named}/") for line in proxy.seen)


@pytest.mark.full
def test_http2_carries_all_small_requests_on_one_connection(plain_hub, khub, tmp_path):
    build = add_kernel(plain_hub, files={f"m{n}.py": f"n = {n}" for n in range(150)})
    with Http2Front(plain_hub, tmp_path / "nginx") as nginx:
        khub.use_hub(plain_hub.url)(*install_words(), env={"SSL_CERT_FILE": nginx.authority})
    assert stored_builds(khub.cache) == [build]
    assert [protocol for protocol, _ in set(nginx.requests())] == ["HTTP/2.0"]
