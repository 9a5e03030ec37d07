"""Container images, made from a description of their files."""

import functools
import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PYTHON = Path(os.path.realpath("/usr/bin/python3"))
SITE = f"opt/venv/lib/{SYSTEM_PYTHON.name}/site-packages"
ENV = ["PATH=/opt/venv/bin:/usr/bin"]
FOLDER = None


@dataclass(frozen=True)
class Link:
    target: str
    is_hard: bool = False


def below(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def venv_files(prefix="opt/venv"):
    return {
        f"{prefix}/pyvenv.cfg": "home = /usr/bin\ninclude-system-site-packages = false\n",
        f"{prefix}/bin/python": Link("/usr/bin/python3"),
    }


@functools.cache
def system_files():
    """This machine's Python and the libraries that it needs, laid out as Debian does."""
    listing = subprocess.run(["ldd", SYSTEM_PYTHON], capture_output=True, text=True, check=True)
    libraries = {
        Path(path).name: Path(path).read_bytes() for path in re.findall(r"/\S+", listing.stdout)
    }
    return {
        "lib": Link("usr/lib"),
        f"usr/bin/{SYSTEM_PYTHON.name}": SYSTEM_PYTHON.read_bytes(),
        "usr/bin/python3": Link(SYSTEM_PYTHON.name),
        f"usr/lib/{SYSTEM_PYTHON.name}/os.py": "",
        **below("usr/lib/x86_64-linux-gnu", libraries),
    }


def tar_of(files):
    """Takes a dictionary, or pairs where a path comes twice."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items() if isinstance(files, dict) else files:
            member, data = tarfile.TarInfo(path), b""
            if content is FOLDER:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, Link):
                member.type = tarfile.LNKTYPE if content.is_hard else tarfile.SYMTYPE
                member.linkname = content.target
            else:
                data = content.encode() if isinstance(content, str) else content
                member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def write_tree(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            (folder / path).symlink_to(content.target)
        else:
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def gzipped(data):
    return gzip.compress(data, 1)


def zstd_compressed(data):
    return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout


def config_of(env=ENV, architecture="amd64"):
    return json.dumps({"os": "linux", "architecture": architecture, "config": {"Env": env}})


def docker_files(layers, **config):
    """As `docker save` wrote them before version 25. Each layer is a tar file's bytes."""
    files = {f"{index}/layer.tar": layer for index, layer in enumerate(layers)}
    manifest = [{"Config": "config.json", "RepoTags": ["app:1"], "Layers": list(files)}]
    return {**files, "config.json": config_of(**config), "manifest.json": json.dumps(manifest)}


def oci_files(*images):
    """Each image is its layers' bytes and its config. The index that lists them is a nested one."""
    files = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def store(kind, content):
        data = content.encode() if isinstance(content, str) else content
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(data),
        }

    def manifest(layers, config):
        parts = {"config": store("config.v1+json", config), "layers": layers}
        return store("manifest.v1+json", json.dumps(parts))

    attestation = {**store("", "{}"), "mediaType": "application/vnd.in-toto+json"}
    listed = [manifest([attestation], '{"os": "unknown"}')]
    listed.append({**listed[0], "digest": "sha256:" + "0" * 64})
    for layers, config in images:
        listed.append(manifest([store("layer.v1.tar", layer) for layer in layers], config))
    files["index.json"] = json.dumps(
        {"manifests": [store("index.v1+json", json.dumps({"manifests": listed}))]}
    )
    return files


def unpack_with_umoci(layout, folder):
    """Returns the root file system. umoci checks each digest and each diff id."""
    command = ["umoci", "unpack", "--rootless", "--image", f"{layout}:latest", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "rootfs"


def mounted_as_volume(user, root):
    """Runs programs with `root` as their cache, on a read-only mount. Where the tests run as root,
    which can give files away, it also belongs to another user."""
    if os.geteuid() == 0:
        subprocess.run(["chown", "-hR", "4242:4242", root], check=True)
    script = 'mount --bind -o ro "$HF_HUB_CACHE" "$HF_HUB_CACHE" && exec "$@"'

    def run(*command, env=None, **options):
        wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        return user.run(*wrapper, *command, env={"HF_HUB_CACHE": root, **(env or {})}, **options)

    return run
