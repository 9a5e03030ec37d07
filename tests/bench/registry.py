"""The registry beside nginx, on the same files, on loopback. Both log each request to a file."""

import argparse
import asyncio
import base64
import contextlib
import hashlib
import os
import random
import re
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from support.builds import release_files
from support.registry import Registries, commit_body, connect
from support.shared_storage import free_ports
from support.waiting import wait_until

PARTS = ("large-file", "listings", "crowd", "uploads", "search")
MIB = 1 << 20
# A multiple of three, so that its base64 can be repeated too.
BLOCK = random.Random(1).randbytes(MIB + 2)
API = "/api/kernels/acme/gelu"
NGINX_CONFIG = """
daemon off; worker_processes auto; pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log access.log; sendfile on; tcp_nopush on; keepalive_requests 100000000;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root www; }}
}}
"""


def report(what, figure, goal, met):
    print(f"{what:<34} {figure:<50} goal {goal:<10} {'met' if met else 'MISSED'}", flush=True)


@contextlib.contextmanager
def run_nginx(folder, program):
    (port,) = free_ports(1)
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"])

    def answers():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def pieces(seed, blocks):
    return [b"%06d" % seed, *[BLOCK] * blocks]


def describe(content):
    digest = hashlib.sha256()
    for piece in content:
        digest.update(piece)
    return {"oid": digest.hexdigest(), "size": sum(map(len, content))}


def upload_by_lfs(registry, content):
    described = describe(content)
    batch = {"operation": "upload", "objects": [described]}
    answer = registry.post("/kernels/acme/gelu.git/info/lfs/objects/batch", batch).json
    url = answer["objects"][0]["actions"]["upload"]["href"]
    registry.request("PUT", url, content, headers={"Content-Length": described["size"]}, status=200)
    path = f"{content[0].decode()}.so"
    registry.commit("acme/gelu", commit_body(operations=[("lfsFile", {"path": path, **described})]))
    return path


def upload_inline(registry, content):
    path = f"{content[0].decode()}.so"
    before, after = commit_body({path: b"MARKER"}).split(base64.b64encode(b"MARKER"))
    encoded = {piece: base64.b64encode(piece) for piece in set(content)}
    registry.commit("acme/gelu", [before, *map(encoded.get, content), after])
    return path


def compare(measure, ours, theirs, rounds):
    """The median of each, measured in turns."""
    pairs = [(measure(ours), measure(theirs)) for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*pairs)]


def download_speed(url):
    words = ["curl", "-sf", "--noproxy", "*", "-o", os.devnull, "-w", "%{speed_download}", url]
    return float(subprocess.check_output(words)) / MIB


def large_file(registry, nginx, www, blocks, rounds):
    content = pieces(0, blocks)
    url = f"{registry.url}/kernels/acme/gelu/resolve/main/{upload_by_lfs(registry, content)}"
    oid = describe(content)["oid"]
    assert hashlib.sha256(registry.get(url).body).hexdigest() == oid
    os.link(registry.folder / "blobs" / oid[:2] / oid, www / "large")
    (www / "large").chmod(0o644)
    ours, theirs = compare(download_speed, url, f"{nginx}/large", rounds * 3)
    figure = f"{ours / theirs:.2f}x nginx ({ours:.0f} and {theirs:.0f} MiB/s)"
    report(f"a file of {blocks} MiB", figure, ">= 0.85x", ours / theirs >= 0.85)


def listings(registry, nginx, www, seconds, rounds):
    def rate(url):
        out = subprocess.check_output(["wrk", "-t1", "-c16", f"-d{seconds}s", url], text=True)
        assert "Non-2xx" not in out and "Socket errors" not in out, out
        return float(re.search(r"Requests/sec:\s+(\S+)", out)[1])

    routes = {"refs": "refs", "tree": "tree/v1/build", "whole-tree": "tree/v1?recursive=true"}
    for name, route in routes.items():
        size = (www / name).write_bytes(registry.get(f"{API}/{route}").body)
        ours, theirs = compare(rate, f"{registry.url}{API}/{route}", f"{nginx}/{name}", rounds)
        figure = f"{ours / theirs:.2f}x nginx ({ours:.0f} and {theirs:.0f} a second)"
        report(f"{name}, {size} bytes", figure, ">= 0.3x", ours / theirs >= 0.3)


async def crowd(registry, clients, library):
    targets = [f"{API}/refs", f"{API}/tree/v1/build", f"/kernels/acme/gelu/resolve/v1/{library}"]
    expected = {target: registry.get(target).body for target in targets}
    address = urlsplit(registry.url)

    async def visit(reader, writer):
        for target, body in expected.items():
            writer.write(f"GET {target} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
            assert await reader.readexactly(len(body)) == body

    opening = (asyncio.open_connection(address.hostname, address.port) for _ in range(clients))
    connections = await asyncio.gather(*opening)
    endings = await asyncio.gather(*(visit(*each) for each in connections), return_exceptions=True)
    for _, writer in connections:
        writer.close()
    errors = sum(ending is not None for ending in endings)
    report(f"{clients} clients at once", f"{errors} errors", "0", errors == 0)


def upload_memory(registry, upload, blocks):
    registry.create("acme/gelu")
    contents = [pieces(seed, blocks) for seed in range(10)]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda content: upload(registry, content), contents))
    stored = [entry["lfs"]["oid"] for entry in registry.get(f"{API}/tree/main").json]
    assert stored == [describe(content)["oid"] for content in contents]
    status = Path(f"/proc/{registry.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    how = upload.__name__.removeprefix("upload_").replace("_", " ")
    report(f"ten uploads of {blocks} MiB {how}", f"{peak:.0f} MiB at most", "< 200 MiB", peak < 200)
    registry.stop()
    shutil.rmtree(registry.folder)


def search(registry, count):
    def publish(n):
        operations = {"khub": {"operations": {f"op{n % 100}_x": "(Tensor x) -> Tensor"}}}
        archs = ["8.0", "9.0"] if n % 10 else ["12.0"]
        files = release_files("k", {"torch-cuda": archs}, metadata=operations)
        registry.create(f"team{n % 50}/kernel-{n}-x")
        files["README.md"] = f"Fused attention and normalisation, number {n}, for transformers."
        registry.commit(f"team{n % 50}/kernel-{n}-x", commit_body(files))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(count)))
    client = connect(registry.url)

    def took(target, marker, hits):
        began = time.perf_counter()
        client.request("GET", target)
        body = client.getresponse().read()
        elapsed = time.perf_counter() - began
        assert body.count(marker) == hits, (target, body.count(marker))
        return elapsed * 1000

    for what, *query in [
        ("by name", "/api/kernels?search=kernel-77-x", b'"id"', 1),
        ("newest 100", "/api/kernels?sort=lastModified&limit=100", b'"id"', 100),
        ("page, by words", "/?q=attention+kernel-77-x", b"<h2>", 1),
        ("page, by operation", "/?op=op7_x", b"<h2>", min(30, count // 100)),
        ("page, by device", "/?device=nvidia/h100", b"<h2>", 30),
        ("page, no match", "/?device=amd/mi300x&op=absent", b"<h2>", 0),
    ]:
        median = statistics.median(took(*query) for _ in range(21))
        report(f"search {count}: {what}", f"{median:.1f} ms", "< 20 ms", median < 20)


def serving_gelu(registries):
    """A registry with a kernel of a usual size, and the path of one of its libraries."""
    registry = registries()
    variants = [
        f"torch2{n}-cxx11-cu{c}-x86_64-linux" for n in range(8, 14) for c in (126, 128, 130)
    ]
    for version in (1, 2, 3):
        files = release_files("gelu", variants, version, files={"_ops.so": BLOCK[:65536]})
        registry.publish("acme/gelu", files, f"v{version}")
    return registry, f"build/{variants[0]}/_ops.so"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--only", action="append", choices=PARTS, help="one part; may be repeated")
    options = parser.parse_args()
    parts = set(options.only or PARTS)
    blocks, seconds, rounds, repos = (12, 1, 1, 100) if options.quick else (512, 3, 3, 10_000)
    needs_nginx = parts & {"large-file", "listings"}
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if (needs_nginx and not program) or ("listings" in parts and not shutil.which("wrk")):
        sys.exit("this needs nginx and wrk, which `./dev test --full` installs")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with tempfile.TemporaryDirectory() as name, Registries(name) as registries:
        if needs_nginx:
            folder = Path(name)
            folder.chmod(0o755)  # Started by root, nginx serves as another user.
            www = folder / "www"
            www.mkdir()
            registry, _ = serving_gelu(registries)
            with run_nginx(folder, program) as nginx:
                if "large-file" in parts:
                    large_file(registry, nginx, www, blocks, rounds)
                if "listings" in parts:
                    listings(registry, nginx, www, seconds, rounds)
        if "crowd" in parts:
            registry, library = serving_gelu(registries)
            asyncio.run(crowd(registry, 1000, library))
        if "uploads" in parts:
            for upload in (upload_by_lfs, upload_inline):
                upload_memory(registries(), upload, blocks)
        if "search" in parts:
            search(registries(), repos)


if __name__ == "__main__":
    main()
