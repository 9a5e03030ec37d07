"""Slow and anonymous clients cannot keep others out, and honest slow ones are served."""

import contextlib
import http.client
import socket
import time
from urllib.parse import urlsplit

import pytest

from support.registry import target_of
from support.waiting import wait_until

LARGE = b"\0large" * 4_000_000
PATHS_INFO = "/api/kernels/acme/gelu/paths-info/v1"
DOWNLOAD = "/kernels/acme/gelu/resolve/v1/a.so"
UNFINISHED = {
    "request line": "GET /healthz",
    "header": "GET /healthz HTTP/1.1\r\nX-Slow: ",
    "body": f"POST {PATHS_INFO} HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n",
    "chunks": f"POST {PATHS_INFO} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nfff\r\n",
    "refused body": "POST /api/repos/create HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n",
}
HOLDING = {
    **UNFINISHED,
    "silence": "",
    "keep-alive": "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n",
    "unread download": f"GET {DOWNLOAD} HTTP/1.1\r\nHost: a\r\n\r\n",
}


@pytest.fixture
def client():
    """Connects to a registry, by default from another loopback address than `request` uses."""
    with contextlib.ExitStack() as stack:

        def connect(registry, opening, source="127.0.0.2"):
            url = urlsplit(registry.url)
            made = socket.create_connection((url.hostname, url.port), 50, (source, 0))
            stack.enter_context(made).sendall(opening.encode())
            return made

        yield connect


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def is_cut(connection):
    try:
        connection.sendall(b"x")
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("opening", HOLDING.values(), ids=HOLDING)
def test_one_address_cannot_keep_others_out(registries, client, opening):
    registry = registries("--max-connections", "4", "--idle-time", "1h")
    registry.publish("acme/gelu", {"a.so": LARGE} if DOWNLOAD in opening else {"a": ""})
    for _ in range(4 + 128 + 20):
        client(registry, opening)
    registry.get("/healthz")
    registry.get("/api/whoami-v2", token=registry.token)


def test_a_token_or_its_upload_url_gets_in_among_many_addresses(registries, client):
    registry = registries("--max-connections", "3", "--idle-time", "1h")
    registry.create("acme/gelu")
    url = registry.upload_url("acme/gelu", b"bytes")

    def fill():
        for number in range(2, 6):
            answer_on(client(registry, HOLDING["keep-alive"], f"127.0.0.{number}")).read()
        return registry.request("GET", "/healthz", token="khub_false").status == 503

    wait_until(fill)
    registry.get("/api/whoami-v2", token=registry.token)
    wait_until(fill)
    registry.request("PUT", url, b"bytes", status=200)


def test_an_unfinished_request_gives_way_even_to_its_own_address(registries, client):
    registry = registries("--max-connections", "1", "--idle-time", "1h")
    client(registry, UNFINISHED["header"], "127.0.0.1")
    wait_until(lambda: registry.request("GET", "/healthz").status == 200)


def test_a_byte_now_and_then_keeps_no_anonymous_request_alive(registries, client):
    registry = registries("--idle-time", "1s")
    slow = [client(registry, opening) for opening in UNFINISHED.values()]
    wait_until(lambda: sum(map(is_cut, slow)) == len(slow))


def test_a_slow_upload_and_a_slow_download_outlast_the_idle_time(registries, client):
    registry = registries("--idle-time", "2s")
    registry.publish("acme/gelu", {"a.so": LARGE})
    content = b"sixteen bytes..."
    url = target_of(registry.upload_url("acme/gelu", content))
    upload = client(registry, f"PUT {url} HTTP/1.1\r\nHost: a\r\nContent-Length: 16\r\n\r\n")
    download = answer_on(client(registry, HOLDING["unread download"]))
    received = b""
    for byte in content:
        upload.sendall(bytes([byte]))
        received += download.read(len(LARGE) // len(content))
        time.sleep(0.25)
    assert answer_on(upload).status == 200
    assert received == LARGE


def test_large_anonymous_bodies_share_a_budget_of_memory(registries, client):
    registry = registries("--max-request-size", "128KiB")
    registry.publish("acme/gelu", {"a": ""})
    size = 128 << 10
    opening = f"POST {PATHS_INFO} HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n\r\n"
    held = []
    large = {"paths": ["a"], "padding": " " * 100_000}

    def status_of_large():
        return registry.request("POST", PATHS_INFO, large).status

    while status_of_large() != 503:
        assert len(held) < 100
        held.append(client(registry, opening + " " * (size - 1)))
    registry.post(PATHS_INFO, large)
    registry.post(PATHS_INFO, {"paths": ["a"]}, token=None)
    for connection in held:
        connection.close()
    wait_until(lambda: status_of_large() == 200)
