"""Jobs for the fault harness. Each knows its command, and what must hold before and after it."""

import platform
import shutil
import signal
import zipfile

import pytest

from support.builds import build_files, release_files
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
from support.pinned_tools import write_tiny_toolchains
from support.publishing import Author
from support.registry import Registry
from support.tiny_release import files_of, use_index, write_kernel
from support.wheel_indexes import Picker, WheelSite, add_loadable_torch, built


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
        (self.folder / "tmp").mkdir()
        self.khub.env["TMPDIR"] = self.folder / "tmp"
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

    def check_recovery(self, claimed_success=False):
        """After any fault: the old state or the new, a next run that works, and no litter."""
        self.hub.faults.clear()
        self.check_sound()
        if claimed_success:
            self.khub("cache", "gc")
            self.check_done()
        self.khub(*self.command)
        self.khub("cache", "gc")
        self.khub("cache", "verify")
        self.check_done()
        assert leftovers(self.khub.cache) + leftovers(self.folder) == []

    def close(self):
        pass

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


class Resync(Scenario):
    """Replaces a lock and a link, where `Sync` only makes them."""

    def prepare(self):
        add_kernel(self.hub, files=kernel_files("old"))
        write_project(self.khub.cwd, "gelu")
        self.khub("sync", "--python", self.venv.path)
        self.lock_file = self.khub.cwd / "khub.lock"
        self.old_lock = self.lock_file.read_text()
        self.new = add_kernel(self.hub, files=kernel_files("new"), version=2)
        (self.khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 2\n')
        self.khub("lock")
        self.new_lock = self.lock_file.read_text()
        self.lock_file.write_text(self.old_lock)
        return ["sync", "--python", self.venv.path]

    def check_sound(self):
        assert self.lock_file.read_text() in (self.old_lock, self.new_lock)
        assert self.edition_of("gelu") in ("old", "new")

    def check_done(self):
        self.check_cache_is_exactly([self.new])
        assert self.lock_file.read_text() == self.new_lock
        assert self.edition_of("gelu") == "new"


class MirroredInstall(Scenario):
    """The registry is the hub's client here, and must keep nothing wrong."""

    def prepare(self):
        self.build = add_kernel(self.hub, files=kernel_files("new"))
        self.mirror = Registry(self.folder / "mirror", "--upstream", self.hub.url)
        return install_words()

    def reset(self):
        self.close()
        super().reset()
        self.restart_mirror()

    def restart_mirror(self):
        self.close()
        self.mirror.env = {k: str(v) for k, v in self.khub.env.items() if v is not None}
        self.khub.use_hub(self.mirror.start(same_port=False).url)

    def close(self):
        if self.mirror.process:
            assert self.mirror.kill() == -signal.SIGKILL, self.mirror.log

    def check_recovery(self, claimed_success=False):
        # A mirror leaves a failing upstream alone for a while.
        self.restart_mirror()
        super().check_recovery(claimed_success)
        self.mirror.admin("fsck")

    def check_sound(self):
        assert stored_builds(self.khub.cache) in ([], [self.build])

    def check_done(self):
        self.check_cache_is_exactly([self.build])


class CompressedInstall(Scenario):
    """From khub's registry: a pack, and a compressed copy."""

    def prepare(self):
        files = {**kernel_files("new"), "weights.bin": noise(MIB) * 6}
        self.build = build_files("gelu", "torch-cpu", files=files)
        self.registry = Registry(self.folder.parent / "registry").start()
        self.registry.publish("acme/gelu", release_files("gelu", ["torch-cpu"], files=files))
        self.khub.use_hub(self.registry.url)
        return install_words()

    def close(self):
        self.registry.stop()

    def check_sound(self):
        assert stored_builds(self.khub.cache) in ([], [self.build])

    def check_done(self):
        self.check_cache_is_exactly([self.build])


class Output(Sync):
    """A command that writes files for others. Each is whole or absent."""

    def prepare(self):
        super().prepare()
        self.khub("lock")
        self.output = self.khub.cwd / "out"
        self.khub(*self.words(), "--cache", self.khub.home / "first")
        self.expected = self.written()
        assert self.expected
        shutil.rmtree(self.output)
        return self.words()

    def written(self):
        files = [path for path in self.output.rglob("*") if path.is_file()]
        return {path: path.read_bytes() for path in files if ".khub-tmp-" not in str(path)}

    def check_sound(self):
        assert self.written().items() <= self.expected.items()

    def check_done(self):
        assert self.written() == self.expected


class WheelExport(Output):
    def words(self):
        return ["export", "--format", "wheel", "-o", self.output, *TARGET]


class ImageExport(Output):
    def words(self):
        return ["export", "--format", "oci", "-o", self.output, *TARGET]


class Pick(Scenario):
    """Downloads a wheel to judge it, and keeps what it learned."""

    def prepare(self):
        self.site, self.wheel = WheelSite(), built("fused-1.0")
        Picker(self.khub, self.site, self.venv)
        index = self.site.index(self.wheel, built("fused-2.0", cuda=12))
        return ["pick", "fused", "--index", index, "--target", "nvidia/h100"]

    def close(self):
        self.site.close()

    def check_sound(self):
        assert not (self.venv.site / "fused").exists()

    def check_done(self):
        assert self.khub(*self.command).out == self.site.line(self.wheel)


class Scan(Scenario):
    """Keeps its verdicts for the next scan."""

    def prepare(self):
        add_loadable_torch(self.venv)
        with zipfile.ZipFile(built("fused-1.0").write(self.khub.cwd)) as wheel:
            wheel.extractall(self.venv.site)
        command = ["scan", self.venv.path, "-v"]
        self.expected = self.khub(*command).out
        shutil.rmtree(self.khub.home / ".cache")
        return command

    def check_sound(self):
        assert self.khub(*self.command).out == self.expected

    check_done = check_sound


class ReleaseBuild(Scenario):
    """Fetches its toolchains, and makes two builds. Each is whole or absent."""

    def prepare(self):
        if platform.machine() != "x86_64":
            pytest.skip("releases need x86-64")
        index = self.folder.with_name("index")
        index.mkdir()
        use_index(self.khub, index, write_tiny_toolchains(index))
        first = write_kernel(self.folder.with_name("first"))
        self.khub("build", "--release", first)
        self.expected = self.builds_in(first)
        assert len(self.expected) == 2
        shutil.rmtree(self.khub.home / ".cache")
        return ["build", "--release", write_kernel(self.khub.cwd)]

    @staticmethod
    def builds_in(folder):
        builds = {}
        for path, content in files_of(folder).items():
            builds.setdefault(path.split("/")[1], {})[path] = content
        return {name: files for name, files in builds.items() if name.startswith("torch")}

    def check_sound(self):
        for name, files in self.builds_in(self.khub.cwd).items():
            assert files == self.expected[name]

    def check_done(self):
        assert self.builds_in(self.khub.cwd) == self.expected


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
        author = Author(self.folder)
        author.env = self.khub.use_hub(self.hub.url, self.hub.token).env
        self.khub = author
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


class FirstPublish(Publish):
    """Also makes the repository and its branch."""

    def reset(self):
        Scenario.reset(self)
        self.hub.repos.clear()
        self.hub.lfs_objects.clear()

    def check_sound(self):
        if any("v1" in repo.branches for repo in self.hub.repos.values()):
            self.check_done()

    def check_done(self):
        self.repo = self.hub.repo("acme/gelu")
        self.old = self.repo.branches["main"]
        super().check_done()

    def check_recovery(self, claimed_success=False):
        super().check_recovery(claimed_success)
        assert set(self.repo.branches) == {"main", "v1"}


class Yank(Publish):
    def prepare(self):
        super().prepare()
        self.main = self.repo.branches["main"]
        return ["yank", "acme/gelu@1", "--reason", "wrong results"]

    def reset(self):
        super().reset()
        self.repo.branches["main"] = self.main

    def check_sound(self):
        if self.repo.branches["main"] != self.main:
            self.check_done()

    def check_done(self):
        assert self.repo.find("main").parent == self.main
        assert b"wrong results" in self.repo.files("main")["khub-advisories.json"]


class Search(Scenario):
    def prepare(self):
        add_kernel(self.hub)
        return ["search", "gelu"]

    def check_sound(self):
        assert stored_builds(self.khub.cache) == []

    def check_done(self):
        assert "acme/gelu" in self.khub(*self.command).out


@pytest.fixture
def scenario(request, tmp_path, plain_hub):
    """Of the kind that the test is parametrized with."""
    made = request.param(tmp_path, plain_hub)
    made.reset()
    yield made
    made.close()
