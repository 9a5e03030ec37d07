"""A user with an active virtual environment, who is pointed at the plain hub."""

import pytest

from support.builds import MACHINE, release_files

CPU = f"torch213-cxx11-cpu-{MACHINE}-linux"


def cuda(toolkit="128", torch="213", machine=MACHINE):
    return f"torch{torch}-cxx11-cu{toolkit}-{machine}-linux"


class User:
    def __init__(self, khub, hub, environments):
        self.khub = khub.use_hub(hub.url)
        self.hub = hub
        self.venv = environments.with_torch("2.13.0")
        khub.env.update(self.venv.variables)

    def has_cuda_torch(self, toolkit="12.8", torch="2.13.0"):
        self.venv.add_torch(torch, cuda=toolkit)

    def offer(self, repo, variants=(CPU,), version=1, trusted=True, **options):
        """Puts a release on the hub, and returns its commit."""
        files = release_files(repo.split("/")[1], variants, version, **options)
        return self.hub.add(repo, files, f"v{version}", trusted=trusted)

    def install(self, *arguments, **options):
        """The first kernel of the answer."""
        return self.khub.json("install", *arguments, **options)["kernels"][0]

    def refused(self, *arguments, status=3, **options):
        """What khub says when it refuses, after a check that it left nothing behind."""
        result = self.khub("install", *arguments, status=status, **options)
        assert not list(self.khub.cache.glob("*/snapshots/*/build/*"))
        assert not list(self.venv.links.glob("khub_kernel*"))
        return result.err

    def code_downloads(self):
        return [path for path in self.hub.downloads() if not path.endswith("metadata.json")]


@pytest.fixture
def user(khub, plain_hub, environments, hardware):
    khub.env.update(hardware.none())
    return User(khub, plain_hub, environments)
