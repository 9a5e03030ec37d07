"""The kernels that the benchmark installs: real libraries, padded with noise to a size."""

import base64
import hashlib
import importlib.metadata
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.builds import MACHINE, build_files
from support.caches import MIB, noise
from support.hub_repo import Blob
from support.registry import commit_body


def sha256_of(content):
    if not isinstance(content, Path):
        return hashlib.sha256(content).digest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def variant_names(count):
    """The first is the one that this Python's Torch takes."""
    major, minor = map(int, importlib.metadata.version("torch").split(".")[:2])
    return [
        f"torch{major}{older}-cxx11-{backend}-{MACHINE}-linux"
        for older in range(minor, minor - 5, -1)
        for backend in ("cpu", "cu126", "cu128", "cu130", "rocm71", "xpu20253")
    ][:count]


@dataclass
class Kernel:
    id: str
    files: dict  # The whole repository, from path to `Blob`.
    hashes: dict  # The SHA-256 of each file of the build that fits.

    def check_in(self, cache):
        """Fails unless the cache holds that build, whole, and no other."""
        repo = "kernels--" + self.id.replace("/", "--")
        (folder,) = cache.glob(f"{repo}/snapshots/*/build/*")
        paths = [path for path in folder.rglob("*") if not path.is_dir()]
        assert {str(path.relative_to(folder)): sha256_of(path) for path in paths} == self.hashes


class Workshop:
    """Makes kernels, and keeps their libraries in a folder."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir()
        self._block = noise(8 * MIB)
        library = self._folder / "empty.so"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=b"int answer(void) { return 42; }", check=True)
        self._start = library.read_bytes()

    def _library(self, name, size):
        path = self._folder / f"{name}.so"
        with path.open("wb") as file:
            file.write(self._start + name.encode())
            while file.tell() < size:
                file.write(self._block[: size - file.tell()])
        return Blob.of(path.name, path)

    def kernel(self, name, files, library_size=0, variants=1):
        """`files` counts all of a build's files."""
        library = self._library(name, library_size) if library_size else None
        repository, hashes = {}, None
        for variant in variant_names(variants):
            sources = {
                f"part{n % 12}/module{n}.py": f"# {name} {n}\n{'value = 1234567890' * 200}\n"
                for n in range(files - 2 - bool(library))
            }
            build = build_files(name, variant, files=sources, metadata=False)
            digests = {path: sha256_of(content) for path, content in build.items()}
            if library:
                build["_ops.abi3.so"] = library
                digests["_ops.abi3.so"] = bytes.fromhex(library.sha256)
            encoded = {path: base64.b64encode(value).decode() for path, value in digests.items()}
            digest = {"digest": {"algorithm": "sha256", "files": encoded}}
            build["metadata.json"] = build_files(name, variant, metadata=digest)["metadata.json"]
            hashes = hashes or {**digests, "metadata.json": sha256_of(build["metadata.json"])}
            repository |= {f"build/{variant}/{p}": Blob.of(p, c) for p, c in build.items()}
        return Kernel(f"acme/{name}", repository, hashes)


def publish_to_registry(registry, kernel):
    """Over the plain routes, since khub's publish gate would refuse the made-up labels."""
    registry.publish(kernel.id, {"README.md": kernel.id})
    large = {path: blob for path, blob in kernel.files.items() if blob.sha256}
    for blob in {blob.sha256: blob for blob in large.values()}.values():
        wanted = {"oid": blob.sha256, "size": blob.size}
        ask = {"operation": "upload", "transfers": ["basic"], "objects": [wanted]}
        batch = registry.post(f"/kernels/{kernel.id}.git/info/lfs/objects/batch", ask).json
        if "actions" not in batch["objects"][0]:  # The registry has these bytes already.
            continue
        url = batch["objects"][0]["actions"]["upload"]["href"]
        body = blob.content.open("rb") if isinstance(blob.content, Path) else blob.content
        registry.request("PUT", url, body, headers={"Content-Length": blob.size}, status=200)
    pointers = [
        ("lfsFile", {"path": path, "algo": "sha256", "oid": blob.sha256, "size": blob.size})
        for path, blob in large.items()
    ]
    small = {path: blob.read() for path, blob in kernel.files.items() if path not in large}
    registry.commit(kernel.id, commit_body(small, pointers), "v1")
