"""An author with builds to publish, and a hub to publish them to."""

import json
import shutil

import pytest

from support.builds import release_files, write_files
from support.cli import Khub

MANIFEST = """\
[general]
name = "gelu"
version = {version}
license = "MIT"
edition = 5
backends = ["cpu", "cuda", "rocm"]
python-depends = ["einops"]

[general.hub]
repo-id = "acme/gelu"

[torch-noarch]
"""
WRITE_ROUTES = ("create", "branch", "commit", "batch", "lfs-put", "lfs-part")


class Author(Khub):
    """A `Khub` whose working folder is the kernel `acme/gelu`."""

    def build(self, variants=("torch-cpu",), version=1, **options):
        """Replaces the builds; the options are those of `build_files`."""
        shutil.rmtree(self.cwd / "build", ignore_errors=True)
        files = release_files("gelu", list(variants), version, **options)
        write_files(self.cwd, {**files, "build.toml": MANIFEST.format(version=version)})
        return self

    def publish(self, *arguments, **options):
        return self.json("publish", *arguments, **options)

    def new_key(self, name):
        """Returns the private key's path, the public key's path and the signer."""
        made = self.json("key", "generate", self.home / name)
        return made["private_key"], made["public_key"], made["signer"]

    def sign_keyless(self, sigstore, variant="torch-cpu", **options):
        metadata = self.cwd / "build" / variant / "metadata.json"
        bundle = sigstore.sign(metadata.read_bytes(), **options)
        metadata.with_suffix(".json.sigstore").write_text(json.dumps(bundle))


def writes_to(plain_hub):
    """The routes of the requests that changed, or could have changed, the hub."""
    return [request.route for request in plain_hub.requests if request.route in WRITE_ROUTES]


@pytest.fixture
def author(tmp_path, plain_hub):
    plain_hub.trusted.add("acme")
    return Author(tmp_path / "author").use_hub(plain_hub.url, plain_hub.token)
