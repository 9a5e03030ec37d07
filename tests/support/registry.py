"""Runs the real `khub-registry` on a free loopback port.

The fixture `registry` is one server: `.url`, `.token` (the admin's), `.publish(id, files)`,
`.request(...)`, `.admin("fsck")`, `.new_token("--read", "acme")`, `.stop()` and `.start()`.
The fixture `registries` starts more: `registries("--upstream", url)`.
"""

import base64
import hashlib
import http.client
import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from support.cli import BUILD, clean_environment
from support.waiting import wait_until

SERVER = BUILD / "bin" / "khub-registry"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


def connect(url, context=None):
    parts = urlsplit(url)
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, timeout=300, context=context)
    return http.client.HTTPConnection(parts.netloc, timeout=300)


def target_of(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def commit_body(files=None, operations=(), **header):
    """NDJSON that writes `files` (`None` deletes one), then does `(key, value)` operations."""
    lines = [("header", {"summary": "Publish", **header})]
    for path, content in (files or {}).items():
        if content is None:
            lines.append(("deletedFile", {"path": path}))
        else:
            raw = content.encode() if isinstance(content, str) else content
            encoded = base64.b64encode(raw).decode()
            lines.append(("file", {"content": encoded, "path": path, "encoding": "base64"}))
    lines += operations
    return "".join(json.dumps({"key": k, "value": v}) + "\n" for k, v in lines).encode()


def lfs_object(content):
    return {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}


def blob_key(content):
    oid = lfs_object(content)["oid"]
    return f"blobs/{oid[:2]}/{oid}"


class Registry:
    """`storage` holds the `--database` and `--blobs` options, which `admin` passes too."""

    def __init__(self, folder, *options, storage=(), env=None, launcher=(), token=None):
        self.folder = Path(folder)
        self.options = list(options)
        self.storage = list(storage)
        self.env = {**clean_environment(self.folder.parent), **(env or {})}
        self.launcher = list(launcher)
        self.log_file = self.folder.with_name(self.folder.name + ".log")
        self.token = token
        self.tls_context = None
        self.process = None
        self.url = None

    def start(self, same_port=True):
        address = urlsplit(self.url).netloc if self.url and same_port else "127.0.0.1:0"
        command = [*self.launcher, SERVER, "serve", self.folder, "--listen", address]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*map(str, command + self.options + self.storage)],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        with self.process.stdout as out:
            self.url = out.readline().strip()
        assert self.url, self.log
        if (self.folder / "admin-token").exists():
            self.token = (self.folder / "admin-token").read_text().strip()
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(how)
        return self.process.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)

    @property
    def log(self):
        return self.log_file.read_text()

    def admin(self, command, *arguments, status=0):
        """Runs `khub-registry COMMAND DIR ARGUMENTS`, and returns all that it printed."""
        words = [SERVER, *command.split(), self.folder, *arguments, *self.storage]
        done = subprocess.run([*map(str, words)], env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def new_token(self, *options):
        return self.admin("token create", *options).strip()

    def request(self, method, url, body=None, token=None, headers=None, status=None):
        """Anonymous unless given a token, and follows no redirect. A dictionary goes as JSON."""
        headers = dict(headers or {})
        if token is not None:
            headers["Authorization"] = f"Bearer {token}"
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        connection = connect(self.url if url.startswith("/") else url, self.tls_context)
        try:
            connection.request(method, target_of(url), body, headers)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        finally:
            connection.close()
        if status is not None:
            assert answer.status == status, f"{method} {url}: {answer.status} {answer.body[:500]}"
        return answer

    def get(self, url, status=200, **options):
        return self.request("GET", url, status=status, **options)

    def post(self, url, body=None, status=200, **options):
        """As the admin, unless given another token."""
        return self.request("POST", url, body, status=status, **{"token": self.token, **options})

    def create(self, repo, type="kernel", private=False, **options):
        owner, name = repo.split("/")
        body = {"organization": owner, "name": name, "type": type, "private": private}
        return self.post("/api/repos/create", body, **options)

    def commit(self, repo, body, branch="main", type="kernel", **options):
        return self.post(f"/api/{type}s/{repo}/commit/{quote(branch, safe='')}", body, **options)

    def batch(self, repo, content, operation="upload", transfers=("basic",), **options):
        """What the LFS batch route says of one object."""
        body = {"operation": operation, "transfers": transfers, "objects": [lfs_object(content)]}
        url = f"/kernels/{repo}.git/info/lfs/objects/batch"
        return self.post(url, body, **options).json["objects"][0]

    def upload_url(self, repo, content, **options):
        return self.batch(repo, content, **options)["actions"]["upload"]["href"]

    def begin_upload(self, url, content):
        """Sends the first half, and returns the open connection once the server has some of it."""
        connection = connect(url)
        connection.putrequest("PUT", target_of(url))
        connection.putheader("Content-Length", len(content))
        connection.endheaders(content[: len(content) // 2])
        wait_until(lambda: any(path.stat().st_size for path in self.staged_files()))
        return connection

    def staged_files(self):
        return [path for path in self.folder.glob("staging/*/*") if path.name != "lock"]

    def publish(self, repo, files, branch="v1", type="kernel", private=False):
        """Makes the repository and the branch if need be, and returns the new commit."""
        assert self.create(repo, type, private, status=None).status in (200, 409)
        made = self.post(f"/api/{type}s/{repo}/branch/{quote(branch, safe='')}", {}, status=None)
        assert made.status in (200, 409)
        return self.commit(repo, commit_body(files), branch, type).json["commitOid"]


class Registries:
    """Starts servers in one folder, and checks at the end that none has crashed."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.started = []

    def make(self, *options, **settings):
        self.started.append(
            Registry(self.folder / f"registry{len(self.started)}", *options, **settings)
        )
        return self.started[-1]

    def __call__(self, *options, **settings):
        return self.make(*options, **settings).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        endings = [(server.kill(), server) for server in self.started if server.process]
        for status, server in endings:
            assert status in (0, -signal.SIGKILL), server.log[-4000:]


@pytest.fixture
def registries(tmp_path):
    with Registries(tmp_path) as started:
        yield started


@pytest.fixture
def registry(registries):
    return registries()
