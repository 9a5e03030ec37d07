"""Small builds, as dictionaries from path to bytes."""

import base64
import hashlib
import json
import platform
import re
from pathlib import Path

MACHINE = platform.machine()


def backend_of(variant):
    for word in variant.split("-"):
        match = re.fullmatch(r"(cu|cuda|rocm|xpu|cpu|metal|neuron)\d*", word)
        if match:
            return "cuda" if match[1] == "cu" else match[1]
    return "cpu"


def build_files(name, variant, version=1, archs=None, files=None, metadata=None):
    """One build, whose module says which it is. `metadata` adds to `metadata.json`, where `None`
    removes a member; `metadata=False` leaves the file out."""
    source = f"VARIANT = {variant!r}\nVERSION = {version!r}\n__all__ = ['VARIANT', 'VERSION']\n"
    contents = {
        path: content.encode() if isinstance(content, str) else content
        for path, content in {"__init__.py": source, **(files or {})}.items()
        if content is not None
    }
    if metadata is False:
        return contents
    hashes = {
        path: base64.b64encode(hashlib.sha256(content).digest()).decode()
        for path, content in sorted(contents.items())
    }
    backend = backend_of(variant)
    unique = hashlib.sha256(repr(hashes).encode()).hexdigest()[:7]
    document = {
        "name": name,
        "id": f"_{name.replace('-', '_')}_{backend}_{unique}",
        "version": version,
        "license": "Apache-2.0",
        "python-depends": [],
        "kernel-depends": [],
        "backend": {"type": backend, **({} if archs is None else {"archs": archs})},
        "digest": {"algorithm": "sha256", "files": hashes},
        **(metadata or {}),
    }
    document = {key: value for key, value in document.items() if value is not None}
    return {**contents, "metadata.json": json.dumps(document, indent=2).encode()}


def release_files(name, variants, version=1, **options):
    """A repository's `build/` folder. `variants` lists names, or maps them to their archs."""
    archs = variants if isinstance(variants, dict) else dict.fromkeys(variants)
    return {
        f"build/{variant}/{path}": content
        for variant in archs
        for path, content in build_files(name, variant, version, archs[variant], **options).items()
    }


def write_files(folder, files):
    for path, content in files.items():
        file = Path(folder) / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)
