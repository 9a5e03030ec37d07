"""Jobs for the fault harness. Each knows its command, and what must hold before and after it."""

import shutil

from support.builds import release_files
from support.caches import (
    MIB,
    TARGET,
    add_kernel,
    install_words,
    leftovers,
    noise,
    stored_builds,
    write_project,
)
from support.cli import Khub
from support.environments import Environments
from support.publishing import Author


def kernel_files(edition):
    return {
        "__init__.py": f"from .sub.part import EDITION\n# {edition}\n",
        "sub/part.py": f"EDITION = {edition!r}\n",
        "same.py": "unchanged = True\n",
        "weights.bin": noise(MIB, edition),
    }


class Scenario:
    """Subclasses give `prepare`, which returns the command, `check_sound` and `check_done`."""

    def __init__(self, folder, hub):
        self.folder, self.hub = folder / "world", hub
        self.khub = Khub(self.folder).use_hub(hub.url)
        self.venv = Environments(self.folder, folder).with_torch("2.13.0")
        self.command = self.prepare()
        self._copy = shutil.copytree(self.folder, folder / "copy", symlinks=True)

    def reset(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self._copy, self.folder, symlinks=True)
        self.hub.faults.clear()
        self.hub.requests.clear()

    def edition_of(self, name):
        """What Python imports; None if it finds no such module."""
        done = self.venv.try_run(f"import {name}; print({name}.EDITION)")
        assert done.returncode == 0 or f"No module named '{name}'" in done.stderr, done.stderr
        return done.stdout.strip() or None

    def check_recovery(self):
        """After any fault: the old state or the new, a next run that works, and no litter."""
        self.check_sound()
        self.hub.faults.clear()
        self.khub(*self.command)
        self.khub("cache", "gc")
        self.khub("cache", "verify")
        self.check_done()
        # An environment's litter is swept by a later change to it, once it is an hour old.
        assert leftovers(self.khub.cache) + leftovers(self.khub.cwd) == []

    def check_cache_is_exactly(self, builds):
        assert stored_builds(self.khub.cache) == builds
        blobs = list(self.khub.cache.glob("*/blobs/*"))
        assert len(blobs) == sum(len(set(build.values())) for build in builds)


class Upgrade(Scenario):
    def prepare(self):
        self.old = add_kernel(self.hub, files=kernel_files("old"))
        self.khub("install", "acme/gelu", "--python", self.venv.path)
        self.new = add_kernel(self.hub, files=kernel_files("new"))
        return ["install", "acme/gelu", "--upgrade", "--python", self.venv.path]

    def check_sound(self):
        builds = stored_builds(self.khub.cache)
        assert builds in ([self.old], [self.old, self.new], [self.new, self.old])
        assert self.edition_of("gelu") in ("old", "new")

    def check_done(self):
        self.check_cache_is_exactly([self.new])
        assert self.edition_of("gelu") == "new"


class Sync(Scenario):
    NAMES = ("gelu", "relu")

    def prepare(self):
        self.builds = [add_kernel(self.hub, name, kernel_files(name)) for name in self.NAMES]
        write_project(self.khub.cwd, *self.NAMES)
        self.khub("lock")
        self.lock_file = self.khub.cwd / "khub.lock"
        self.lock = self.lock_file.read_text()
        self.lock_file.unlink()
        return ["sync", "--python", self.venv.path]

    def check_sound(self):
        assert all(build in self.builds for build in stored_builds(self.khub.cache))
        assert not self.lock_file.exists() or self.lock_file.read_text() == self.lock
        assert self.edition_of("gelu") in (None, "gelu")

    def check_done(self):
        self.check_cache_is_exactly(self.builds)
        assert self.lock_file.read_text() == self.lock
        assert self.edition_of("relu") == "relu"


class BundleImport(Sync):
    def prepare(self):
        super().prepare()
        bundle = self.khub.home / "kernels.tar.zst"
        self.khub("lock")
        self.khub("bundle", "create", "-o", bundle, *TARGET, "--cache", self.khub.home / "source")
        return ["bundle", "import", bundle]

    def check_done(self):
        self.khub("sync", "--offline", "--python", self.venv.path)
        super().check_done()


class Collection(Scenario):
    def prepare(self):
        self.builds = []
        for edition in ("first", "second", "third"):
            self.builds.append(add_kernel(self.hub, files=kernel_files(edition)))
            self.khub(*install_words("gelu", "--upgrade"))
        return ["cache", "gc"]

    def check_sound(self):
        builds = stored_builds(self.khub.cache)
        assert self.builds[-1] in builds
        assert all(build in self.builds for build in builds)

    def check_done(self):
        self.check_cache_is_exactly(self.builds[-1:])


class Publish(Scenario):
    def prepare(self):
        self.khub = Author(self.folder).use_hub(self.hub.url, self.hub.token)
        self.hub.trusted.add("acme")
        self.hub.part_size = MIB // 2
        self.khub.build(files=kernel_files("old")).publish()
        self.repo = self.hub.repo("acme/gelu")
        self.old = self.repo.branches["v1"]
        self.files = {**kernel_files("new"), "small.bin": "small"}
        self.khub.build(files=self.files)
        return ["publish"]

    def reset(self):
        super().reset()
        self.repo.branches["v1"] = self.old
        self.hub.lfs_objects.clear()

    def check_sound(self):
        if self.repo.branches["v1"] != self.old:
            self.check_done()

    def check_done(self):
        assert self.repo.find("v1").parent == self.old
        published, built = (
            self.repo.files("v1"),
            release_files("gelu", ["torch-cpu"], files=self.files),
        )
        assert {path for path in published if path.startswith("build/")} == built.keys()
        assert all(published[p] == built[p] for p in built if not p.endswith("metadata.json"))
