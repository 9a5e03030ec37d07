"""Every test here that starts a registry runs on both kinds of storage."""

import contextlib
import sqlite3

import pytest

from support.registry import Registries
from support.shared_storage import SharedStorage


class LocalStorage:
    """The same view of a registry's folder as `SharedStorage` gives of PostgreSQL and S3."""

    def __init__(self, folder):
        self.folder = folder

    def run_sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.folder / "registry.db")) as database, database:
            return "\n".join("|".join(map(str, row)) for row in database.execute(statement))

    def write(self, key, content):
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_bytes(content)

    def remove(self, key):
        (self.folder / key).unlink()

    def keys(self, folder):
        files = [path for path in (self.folder / folder).rglob("*") if path.is_file()]
        return sorted(str(path.relative_to(self.folder)) for path in files)


class RegistriesOnStorage(Registries):
    def __init__(self, folder, servers):
        super().__init__(folder)
        self.servers = servers

    def make(self, *options, env=None, **settings):
        if self.servers:
            shared = SharedStorage(*self.servers)
            env = {**shared.s3.env, **(env or {})}
            server = super().make(*options, storage=shared.options, env=env, **settings)
            server.state = shared
        else:
            server = super().make(*options, env=env, **settings)
            server.state = LocalStorage(server.folder)
        return server


@pytest.fixture(params=["sqlite-files", pytest.param("postgres-s3", marks=pytest.mark.full)])
def registries(request, tmp_path):
    names = ["postgres", "s3"] if request.param == "postgres-s3" else []
    with RegistriesOnStorage(tmp_path, [*map(request.getfixturevalue, names)]) as started:
        yield started


@pytest.fixture
def plain_registries(tmp_path):
    """For tests that choose the storage themselves."""
    (tmp_path / "plain").mkdir()
    with Registries(tmp_path / "plain") as started:
        yield started
