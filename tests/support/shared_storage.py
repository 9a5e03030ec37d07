"""A real PostgreSQL and a real S3 server (SeaweedFS) on loopback, for `full` tests."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.waiting import wait_until

DEV_CACHE = Path(os.environ.get("KHUB_DEV_CACHE", Path.home() / ".cache" / "khub-dev"))


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.data = programs, Path(folder) / "data"
        (self.port,) = free_ports(1)
        # PostgreSQL refuses to run as root.
        self.account = {"user": "postgres", "cwd": folder} if os.geteuid() == 0 else {}
        if self.account:
            shutil.chown(folder, "postgres")
        self._run("initdb", "-D", self.data, "-U", "khub", "-A", "trust", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        words = [self.programs / program, *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=True, **self.account)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -k '' -c max_connections=200 -c fsync=off"
        self._run("pg_ctl", "start", "-D", self.data, "-l", self.data / "log", "-o", settings)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", self.data, "-m", "fast")

    def url(self, name):
        return f"postgresql://khub@127.0.0.1:{self.port}/{name}"

    def run_sql(self, url, statement):
        return self._run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", "-c", statement, url)

    def new_database(self):
        name = "test_" + secrets.token_hex(6)
        self.run_sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


class S3:
    """One bucket, `kernels`. The server refuses what is not signed with `env`'s key."""

    def __init__(self, program, folder):
        key, secret = "khub", secrets.token_hex(16)
        self.credentials = f"{key}:{secret}"
        identity = {
            "name": "khub",
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        settings = {
            **dict(zip(ports, free_ports(len(ports)))),
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / "s3.socket",
            "filer.localSocket": folder / "filer.socket",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
        }
        self.url = f"http://127.0.0.1:{settings['s3.port']}"
        self.env = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
        with (folder / "log").open("w") as log:
            command = [program, "server", *(f"-{k}={v}" for k, v in settings.items())]
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def curl(self, method, path, body=b""):
        """The answer's body, or `None` for a failure."""
        words = ["curl", "-sf", "--noproxy", "*", "-X", method, f"{self.url}/kernels{path}"]
        words += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", self.credentials]
        words += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        if body:
            words += ["-H", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        done = subprocess.run(words, input=body, capture_output=True)
        return done.stdout if done.returncode == 0 else None

    def wait_until_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.curl("PUT", "") is not None)
        assert self.process.poll() is None
        wait_until(lambda: self.curl("PUT", "/ready", b"ready") is not None)


class SharedStorage:
    """A database and a prefix of their own, which several registries may use."""

    def __init__(self, postgres, s3, downloads="proxy"):
        self.postgres, self.s3 = postgres, s3
        self.database = postgres.new_database()
        self.prefix = secrets.token_hex(6)
        self.blobs = f"s3://kernels/{self.prefix}?endpoint={s3.url}&downloads={downloads}"
        self.options = ["--database", self.database, "--blobs", self.blobs]
        self.settings = {"storage": self.options, "env": s3.env}

    def run_sql(self, statement):
        return self.postgres.run_sql(self.database, statement)

    def write(self, key, content):
        assert self.s3.curl("PUT", f"/{self.prefix}/{key}", content) is not None

    def remove(self, key):
        assert self.s3.curl("DELETE", f"/{self.prefix}/{key}") is not None

    def keys(self, folder):
        listing = self.s3.curl("GET", f"?list-type=2&prefix={self.prefix}%2F{folder}%2F")
        return sorted(re.findall(rf"<Key>{self.prefix}/(.*?)</Key>", listing.decode()))


@pytest.fixture(scope="session")
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(found[-1].parent, folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture(scope="session")
def s3():
    program = shutil.which("weed", path=DEV_CACHE / "seaweedfs" / "bin") or shutil.which("weed")
    if not program:
        pytest.skip("SeaweedFS is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = S3(program, Path(folder))
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.process.kill()
            server.process.wait()
