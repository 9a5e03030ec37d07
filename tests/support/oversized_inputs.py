"""Ways to lay out a large input for khub: as files, as a hub's answers, or as arguments."""

import io
import json
import struct
import subprocess
import tarfile
import zlib
from dataclasses import dataclass

from support import crafted_libraries as crafted
from support.builds import release_files, write_files
from support.caches import MIB, add_kernel, install_words, write_project
from support.environments import Environments
from support.http_server import Response
from support.publishing import MANIFEST
from support.workloads import variant_names

KIB = 1024
API = "/api/kernels/acme/gelu"
CATALOG = ("catalog", "check", "input")
LOCK = "version = 1\n"
PIN = f'[[kernel]]\nrepo = "a/k{{}}"\nversion = 1\ncommit = "{"a" * 40}"\n'
BUILD = f'b{{}} = {{{{ hash = "sha256-{"0" * 64}", size = 1, {{}} }}}}\n'


@dataclass
class Case:
    name: str
    words: str  # What the output must hold.
    prepare: object

    def __str__(self):
        return self.name


def numbered(pattern, count, separator=""):
    return separator.join(pattern.replace("{}", str(number)) for number in range(count))


def names(count, pattern="n{}"):
    return [pattern.format(number) for number in range(count)]


def files(make, *command):
    """`make` gives the contents by name, or that of the file `input`. Data is written as JSON."""

    def prepare(khub, hub):
        made = make()
        contents = made if isinstance(made, Files) else {"input": made}
        for name, content in contents.items():
            is_text = isinstance(content, (str, bytes))
            write_files(khub.cwd, {name: content if is_text else json.dumps(content)})
        return command

    return prepare


class Files(dict):
    pass


def target(make):
    return files(make, "target", "show", "@input")


def predicate(make):
    return files(make, "target", "match", "@input", "--target", "cpu")


def library(make):
    return files(lambda: bytes(make()), "inspect", "input", "--json")


def hip_section(make):
    return library(lambda: crafted.elf(sections={".hip_fatbin": make()}))


def project(make):
    return files(lambda: Files({"khub.toml": make()}), "lock", "--offline")


def lock(make, name="khub.lock"):
    return files(lambda: Files({"khub.toml": "", name: make()}), "lock", "--offline")


def manifest(make, name="build.toml"):
    contents = {"build.toml": MANIFEST.format(version=1)}
    return files(lambda: Files({**contents, name: make()}), "check", "--manifest-only")


def signature(name, make):
    keyless = ("--identity", "a", "--issuer", "b", "--trusted-root", "root")
    contents = {"file": "", "file.sigstore": sigstore_bundle({}), "root": TRUSTED_ROOT}
    signer = ("--key", "key") if name == "key" else keyless
    return files(lambda: Files({**contents, name: make()}), "verify", "--file", "file", *signer)


TRUSTED_ROOT = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}


def sigstore_bundle(material):
    return {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {"publicKey": {}, **material},
        "messageSignature": {"signature": "AAAA"},
    }


def bundle(make, folders=0):
    """`make` gives the text of `bundle.json`, or what it declares beside an empty lock."""

    def pack():
        index, archive = make(), io.BytesIO()
        if isinstance(index, dict):
            empty = {"version": 1, "lock": declared(0), "advisories": {}, "builds": []}
            index = json.dumps({**empty, **index}).encode()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            entry = tarfile.TarInfo("bundle.json")
            entry.size = len(index)
            tar.addfile(entry, io.BytesIO(index))
            folder = tarfile.TarInfo("blobs")
            folder.type = tarfile.DIRTYPE
            for _ in range(folders):
                tar.addfile(folder)
        return zstd(archive.getvalue())

    return files(pack, "bundle", "import", "input")


def zstd(data):
    return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout


def declared(size):
    return {"size": size, "sha256": "0" * 64}


def bundled_build(size):
    file = {**declared(size), "path": "a", "git_id": "0" * 40, "lfs": True}
    return {"kernel": "a/b", "commit": "a" * 40, "variant": "torch-cpu", "files": [file]}


def answer(route, make, path="*"):
    """The hub answers an install's requests on this route with what `make` gives."""

    def prepare(khub, hub):
        add_kernel(hub)
        made = make()
        if isinstance(made, (list, dict)):
            made = Response.of_json(made)
        hub.fail(route, Response(200, made) if isinstance(made, bytes) else made, None, path=path)
        return install_words()

    return prepare


def gzip_bomb():
    """A gibibyte of zeros: a flushed block does not depend on those before it."""
    packer = zlib.compressobj(wbits=31)
    first, later = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return Response(200, first + later * 1023, {"Content-Encoding": "gzip"})


def listed(path, size=1):
    return {"type": "file", "path": f"build/torch-cpu/{path}", "oid": "0" * 40, "size": size}


def endless_large_pages():
    def fault(request, answer):
        page = int(request.query.get("page", 0))
        link = f'<{request.origin}{request.path}?page={page + 1}>; rel="next"'
        return Response(200, body, {"Link": link})

    body = json.dumps([{**listed("a"), "type": "other", "more": "x" * MIB}] * 8).encode()
    return fault


def many_files():
    """They are one file's copies, so that none has to be fetched."""

    def fault(request, answer):
        page = int(request.query.get("page", 0))
        link = f'<{request.origin}{request.path}?page={page + 1}>; rel="next"'
        return Response(200, pages[page], {"Link": link} if page + 1 < len(pages) else {})

    pages = [
        json.dumps([listed(path) for path in names(50_001, f"{page}-{{}}")]).encode()
        for page in range(2)
    ]
    return fault


def repository(make, *command, branch="v1"):
    def prepare(khub, hub):
        add_kernel(hub)
        hub.add("acme/gelu", make(), branch=branch)
        return command or install_words()

    return prepare


def metadata(make):
    return repository(lambda: release_files("gelu", ["torch-cpu"], metadata=make()))


def many_builds(count, content):
    return {f"build/{name}/metadata.json": content for name in names(count, "torch-b{}")}


def redirects(khub, hub):
    for name, destination in zip(["gelu", *names(9)], names(10)):
        add_kernel(hub, name)
        status = f'kind = "redirect"\ndestination = "acme/{destination}"'
        hub.add(f"acme/{name}", {"kernel-status.toml": status}, branch="main")
    return install_words()


def dependency_graph(needs, *command):
    """`acme/gelu` leads to other kernels. `needs` has a list of numbers for it, and for each."""

    def prepare(khub, hub):
        for name, numbers in zip(["gelu", *names(len(needs) - 1)], needs, strict=True):
            depends = [{"repo-id": f"acme/n{number}", "version": 1} for number in numbers]
            metadata = {"kernel-depends": depends}
            hub.add(f"acme/{name}", release_files(name, ["torch-cpu"], metadata=metadata))
        write_project(khub.cwd, "gelu")
        return command

    return prepare


def dependency_tree(count, *command, width=200):
    """`acme/gelu` leads to this many other kernels."""
    needs = [range(count)[n * width : (n + 1) * width] for n in range(count + 1)]
    return dependency_graph(needs, *command)


def dependency_chain(count, *command):
    return dependency_tree(count, *command, width=1)


def dependency_tree_with_a_tail(count, *command):
    """Only the last kernel but one names the last."""
    needs = [range(count - 1)[n * 200 : (n + 1) * 200] for n in range(count - 1)]
    return dependency_graph([*needs, [count - 1], []], *command)


def dependency_web(count, *command):
    """Each kernel depends on all the others."""
    return dependency_graph([range(count)] * (count + 1), *command)


def wide_project(count, *command):
    def prepare(khub, hub):
        for name in names(count):
            add_kernel(hub, name)
        write_project(khub.cwd, *names(count))
        return command

    return prepare


def environment(path):
    def prepare(khub, hub):
        add_kernel(hub)
        venv = Environments(khub.cwd, khub.home).with_torch("2.13.0", cxx11_abi=None)
        with next(venv.path.rglob(path)).open("a") as file:
            file.write("#" * MIB)
        return ("install", "acme/gelu", "--python", venv.path)

    return prepare


def linked(make):
    """A build with the library that `make` gives is installed, which checks its links."""

    def prepare(khub, hub):
        hub.add("acme/gelu", release_files("gelu", variant_names(1), files={"_ops.so": make()}))
        venv = Environments(khub.cwd, khub.home).real("torch")
        return ("install", "acme/gelu", "--python", venv.path)

    return prepare


def card(khub, hub):
    contents = {"build.toml": MANIFEST.format(version=1), "CARD.md": "x" * (MIB + 1)}
    write_files(khub.cwd, {**release_files("gelu", ["torch-cpu"]), **contents})
    khub.use_hub(hub.url, hub.token)
    return ("publish",)


def arguments(*words):
    return lambda khub, hub: words


def features(count, value=1):
    return {"kind": "cpu", **dict.fromkeys(names(count, "feature.f{}"), value)}


def chained_targets(count, length):
    """A machine whose every target has a tag, and a host that is that many files away."""
    device = {"tag": "nvidia/h100", "host": "@n0"}
    links = {f"n{number}": json.dumps(f"@n{number + 1}") for number in range(length - 1)}
    return Files(
        {**links, f"n{length - 1}": {"kind": "cpu"}, "input": {"targets": [device] * count}}
    )


def negations(depth):
    return '{"type": "Not", "value": ' * depth + '{"type": "TruePred"}' + "}" * depth


def schema(text):
    return files(lambda: {"operation_formats": [{"name": "f", "format": text}]}, *CATALOG)


def lock_with_specs(builds):
    lines = (
        BUILD.format(build, f"kernels = {json.dumps(names(256, f'a/k999@<={build + 1}{{}}'))}")
        for build in range(builds)
    )
    return LOCK + numbered(PIN, 1000) + "[kernel.builds]\n" + "".join(lines)


def lock_with_chain(count):
    needs = (BUILD.format(0, f'kernels = ["a/k{n + 1}@1"]') for n in range(count))
    chain = (f"{PIN.format(n)}[kernel.builds]\n{build}" for n, build in enumerate(needs))
    return LOCK + "".join(chain) + PIN.format(count)


def compressed_offload_bundles(count, entries=1):
    table = crafted.offload_bundle(["gfx942"] * entries).ljust(64 * KIB, b"\0")
    stream = zlib.compress(table)
    return (b"CCOB" + struct.pack("<HHII8x", 2, 0, 24 + len(stream), len(table)) + stream) * count


def fatbin_of_bombs():
    image = zstd(b".target".ljust(16 * MIB))
    fields = (1, 0, 64, len(image), len(image), 0, 0, 8, 90, 0, 0, 0x8000, 0, 16 * MIB)
    entries = (struct.pack("<HHIQIIHHIIIQQQ", *fields) + image) * 1000
    return crafted.elf(
        sections={".nv_fatbin": struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries}
    )
