"""Input beyond each limit of docs/limits.md, and the costliest that we know within them.

`tests/e2e/test_limits.py` checks the answers, and `tests/bench/limits.py` what they cost. A case's
`prepare(khub, hub)` lays the input out, and returns the command that reads it.
"""

import io
import json
import struct
import subprocess
import tarfile
import zlib
from dataclasses import dataclass

from support import crafted_libraries as crafted
from support.builds import release_files, write_files
from support.caches import MIB, TARGET, add_kernel, install_words, write_project
from support.environments import Environments
from support.http_server import Response
from support.publishing import MANIFEST
from support.registry import commit_body, lfs_object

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


def dependency_tree(count, *command):
    """`acme/gelu` leads to this many other kernels."""

    def prepare(khub, hub):
        for index, name in enumerate(["gelu", *names(count)]):
            needed = names(count)[index * 200 : (index + 1) * 200]
            depends = {"kernel-depends": [{"repo-id": f"acme/{n}", "version": 1} for n in needed]}
            hub.add(f"acme/{name}", release_files(name, ["torch-cpu"], metadata=depends))
        write_project(khub.cwd, "gelu")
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


def card(khub, hub):
    contents = {"build.toml": MANIFEST.format(version=1), "CARD.md": "x" * (MIB + 1)}
    write_files(khub.cwd, {**release_files("gelu", ["torch-cpu"]), **contents})
    khub.use_hub(hub.url, hub.token)
    return ("publish",)


def arguments(*words):
    return lambda khub, hub: words


def features(count, value=1):
    return {"kind": "cpu", **dict.fromkeys(names(count, "feature.f{}"), value)}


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


BEYOND = [
    Case("JSON: bytes", "longer than 32.0 MiB", answer("refs", lambda: b" " * (32 * MIB + 1))),
    Case("JSON: a gzip bomb", "longer than 32.0 MiB", answer("refs", gzip_bomb)),
    Case("JSON: levels", "deeper than 64", answer("refs", lambda: b"[" * MIB)),
    Case("JSON: values", "more than 500000 values", answer("refs", lambda: [""] * 500_000)),
    Case("JSON: a string", "over 2.0 MiB", answer("refs", lambda: b'"' + b'\\"' * 15 * MIB)),
    Case("JSON: line breaks", "over 2.0 MiB", answer("refs", lambda: b"\n" * 31 * MIB + b"x")),
    Case("TOML: bytes", "larger than 16.0 MiB", lock(lambda: "#" * (16 * MIB + 1))),
    Case("TOML: levels", "deeper than 32", project(lambda: "a = " + "[" * MIB)),
    Case("TOML: a key's parts", "more than 32 parts", project(lambda: "a." * 33)),
    Case("TOML: values", "more than 300000 values", lock(lambda: "a = [" + "1," * 300_000)),
    Case("a name", "not a kernel's id", arguments("info", "a/" + "b" * 97)),
    Case("a revision", "not the name of a branch", arguments("info", "a@rev:" + "b" * 256)),
    Case("a range", "longer than 1024 bytes", arguments("info", "a@" + ">1," * 400)),
    Case(
        "a hub's headers",
        "128.0 KiB of headers",
        answer("refs", lambda: Response(headers=dict.fromkeys(names(130), "x" * KIB))),
    ),
    Case("a hub's redirects", "more than 10 times", answer("refs", lambda: "redirect-loop")),
    Case(
        "a hub's branches",
        "more than 10000 entries",
        answer("refs", lambda: {"branches": [{}] * 10_001}),
    ),
    Case("a listing's pages", "500 pages", answer("tree", lambda: "endless-pages")),
    Case("a listing's bytes", "64.0 MiB", answer("tree", endless_large_pages)),
    Case(
        "a listed path",
        "longer than 4096 bytes",
        answer("tree", lambda: [listed("a/" * 1_000_000)]),
    ),
    Case(
        "a build's file",
        "larger than 512.0 GiB",
        answer("tree", lambda: [listed("a", 513 << 30)], "*/torch-cpu"),
    ),
    Case(
        "a release's builds",
        "more than 2000 builds",
        answer(
            "tree",
            lambda: [{"type": "directory", "path": path} for path in names(2001, "build/{}")],
        ),
    ),
    Case("a kernel's redirects", "more than 8 times", redirects),
    Case("metadata.json", "longer than 4.0 MiB", metadata(lambda: {"more": ["x" * MIB] * 4})),
    Case(
        "a release's metadata",
        "longer than",
        repository(lambda: many_builds(40, b" " * 3 * MIB), "info", "acme/gelu"),
    ),
    Case(
        "a build's archs",
        "`archs` has more than 256",
        metadata(lambda: {"backend": {"archs": names(257)}}),
    ),
    Case(
        "a build's floors",
        "`floors` has more than 256",
        metadata(lambda: {"khub": {"floors": dict.fromkeys(names(100_000), "1")}}),
    ),
    Case(
        "a build's packages",
        "`python-depends` has more than 256",
        metadata(lambda: {"python-depends": names(257)}),
    ),
    Case(
        "a backend's packages",
        "`cpu` has more than 256",
        metadata(lambda: {"python-depends-backends": {"cpu": names(100_000)}}),
    ),
    Case(
        "a build's kernels",
        "`kernel-depends` has more than 256",
        metadata(lambda: {"kernel-depends": [{}] * 257}),
    ),
    Case(
        "kernel-status.toml",
        "longer than 64.0 KiB",
        repository(lambda: {"kernel-status.toml": "#" * 65 * KIB}, branch="main"),
    ),
    Case(
        "khub-advisories.json",
        "longer than 4.0 MiB",
        repository(lambda: {"khub-advisories.json": " " * 5 * MIB}, branch="main"),
    ),
    Case("a target's file", "larger than 1.0 MiB", target(lambda: " " * (MIB + 1))),
    Case("a target's members", "at most 512 members", target(lambda: features(512))),
    Case("a machine's targets", "1 to 256 targets", target(lambda: {"targets": ["cpu"] * 257})),
    Case("a target's attribute", "at most 4.0 KiB", target(lambda: features(1, "x" * 4096))),
    Case(
        "a machine's attributes",
        "all of them 1.0 MiB",
        target(lambda: Files(input={"targets": ["@one"] * 256}, one=features(2, "x" * 4000))),
    ),
    Case("targets that lead on", "more than 16 times", target(lambda: '"@input"')),
    Case("a predicate's file", "larger than 1.0 MiB", predicate(lambda: " " * (MIB + 1))),
    Case("a predicate's levels", "at most 24 levels", predicate(lambda: negations(24))),
    Case(
        "a predicate's clauses",
        "4096 clauses",
        predicate(lambda: {"type": "And", "value": [{"type": "TruePred"}] * 4096}),
    ),
    Case("a catalog's bytes", "larger than 4.0 MiB", files(lambda: " " * (4 * MIB + 1), *CATALOG)),
    Case(
        "a catalog's section",
        "more than 20000 entries",
        files(lambda: {"aliases": dict.fromkeys(names(20_001), "a/b")}, *CATALOG),
    ),
    Case(
        "a catalog's list",
        "more than 256 entries",
        files(lambda: {"offers": {"f": ["a/b"] * 257}}, *CATALOG),
    ),
    Case(
        "a catalog's name",
        "1 to 128 letters",
        files(lambda: {"aliases": {"a" * 129: "a/b"}}, *CATALOG),
    ),
    Case("a schema's bytes", "8192", schema("f(" + "int a, " * 1200 + ") -> ()")),
    Case("a schema's depth", "16", schema("f(int" + "[]" * 17 + " a) -> ()")),
    Case(
        "a project's dependencies",
        "more than 1000 entries",
        project(lambda: "[dependencies]\n" + numbered("k{} = 1\n", 50_000)),
    ),
    Case(
        "a project's targets",
        "more than 256 entries",
        project(lambda: "[targets]\n" + numbered("t{} = 'cpu'\n", 50_000)),
    ),
    Case(
        "a dependency's targets",
        "more than 256 entries",
        project(lambda: f"dependencies.k.targets = {names(50_000)}"),
    ),
    Case("a lock's kernels", "more than 1000 entries", lock(lambda: LOCK + numbered(PIN, 1001))),
    Case("a lock's specs", "more than 4096 different", lock(lambda: lock_with_specs(17))),
    Case(
        "a locked build's archs",
        "more than 256 entries",
        lock(
            lambda: (
                LOCK
                + PIN.format(0)
                + "[kernel.builds]\n"
                + BUILD.format(0, f"archs = {names(257)}")
            )
        ),
    ),
    Case("kernels.lock", "more than 5096 pins", lock(lambda: [{}] * 5097, "kernels.lock")),
    Case("build.toml", "larger than 1.0 MiB", manifest(lambda: "#" * (MIB + 1))),
    Case(
        "a kernel's khub.toml",
        "larger than 1.0 MiB",
        manifest(lambda: "#" * (MIB + 1), "khub.toml"),
    ),
    Case(
        "a manifest's packages",
        "more than 256 entries",
        manifest(lambda: MANIFEST.format(version=1).replace('["einops"]', str(names(257)))),
    ),
    Case("CARD.md", "larger than 1.0 MiB", card),
    Case("pyvenv.cfg", "larger than 1.0 MiB", environment("pyvenv.cfg")),
    Case("Torch's version.py", "larger than 1.0 MiB", environment("torch/version.py")),
    Case(
        "a Sigstore bundle",
        "larger than 1.0 MiB",
        signature("file.sigstore", lambda: " " * (MIB + 1)),
    ),
    Case(
        "a bundle's log entries",
        "over 32 items",
        signature("file.sigstore", lambda: sigstore_bundle({"tlogEntries": [{}] * 33})),
    ),
    Case(
        "a bundle's timestamps",
        "over 32 items",
        signature(
            "file.sigstore",
            lambda: sigstore_bundle(
                {"timestampVerificationData": {"rfc3161Timestamps": [{}] * 33}}
            ),
        ),
    ),
    Case("a trusted root", "larger than 1.0 MiB", signature("root", lambda: " " * (MIB + 1))),
    Case("a key", "larger than 64.0 KiB", signature("key", lambda: " " * 65 * KIB)),
    Case("bundle.json", "over 32.0 MiB", bundle(lambda: bytes(32 * MIB + 1))),
    Case("a bundle's folders", "far more folders", bundle(dict, folders=10_001)),
    Case(
        "a bundle's advisories",
        "over 64.0 MiB",
        bundle(lambda: {"advisories": dict.fromkeys(names(17, "a/k{}"), declared(4 * MIB))}),
    ),
    Case("a bundle's size", "has room for", bundle(lambda: {"builds": [bundled_build(1 << 62)]})),
    Case(
        "ELF: symbols",
        "more than 2000000 symbols",
        library(lambda: crafted.elf({crafted.DT_HASH: struct.pack("<II", 1, 2_000_001)})),
    ),
    Case(
        "ELF: sections",
        "more than 1000000 sections",
        library(lambda: crafted.elf(section_count=1_000_001)),
    ),
    Case(
        "ELF: versions",
        "more than 32768 symbol versions",
        library(lambda: crafted.elf({crafted.DT_VERDEF: struct.pack("<12xII8x", 20, 28) * 40_000})),
    ),
    Case(
        "ELF: needed libraries",
        "more than 1024 needed",
        library(lambda: crafted.elf(tags=[(crafted.DT_NEEDED, 1)] * 1025)),
    ),
    Case(
        "ELF: dynamic entries",
        "65536 dynamic entries",
        library(lambda: crafted.elf(tags=[(21, 0)] * 65_537)),
    ),
    Case(
        "ELF: search folders",
        "more than 1024 folders",
        library(
            lambda: crafted.elf({crafted.DT_STRTAB: b":" * 1024 + b"\0"}, [(crafted.DT_RUNPATH, 0)])
        ),
    ),
    Case(
        "ELF: a library's name",
        "longer than 4096 bytes",
        library(
            lambda: crafted.elf({crafted.DT_STRTAB: b"x" * 4097 + b"\0"}, [(crafted.DT_NEEDED, 0)])
        ),
    ),
    Case(
        "ELF: a symbol's name",
        "a symbol's name",
        library(lambda: crafted.elf_exporting(2, b"x" * (MIB + 1))),
    ),
    Case("ELF: all names", "256", library(lambda: crafted.elf_exporting(300, b"x" * (MIB - 1)))),
    Case(
        "Mach-O: symbols",
        "more than 2000000 symbols",
        library(lambda: crafted.macho([struct.pack("<6I", 2, 24, 0, 2_000_001, 0, 0)])),
    ),
    Case(
        "Mach-O: needed libraries",
        "more than 1024 libraries",
        library(lambda: crafted.macho([struct.pack("<3I4s", 12, 16, 12, b"x")] * 1025)),
    ),
    Case(
        "HIP: target ids",
        "more than 1024 target ids",
        hip_section(lambda: crafted.offload_bundle(names(1025))),
    ),
    Case(
        "HIP: an id's bytes",
        "more than 256 bytes",
        hip_section(lambda: crafted.offload_bundle(["x" * 256])),
    ),
    Case(
        "HIP: compressed bundles",
        "more than 16384 compressed",
        hip_section(lambda: compressed_offload_bundles(16_385)),
    ),
    Case(
        "HIP: compressed tables",
        "over 128.0 MiB",
        hip_section(lambda: compressed_offload_bundles(2100, 256)),
    ),
]

# These counts show only as the work goes on, so the refusal costs what came before it.
REACHED = [
    Case("a build's files", "over 100000 files", answer("tree", many_files, "*/torch-cpu")),
    Case("an install's kernels", "more than 1000 kernels", dependency_tree(1000, *install_words())),
    Case("kernels to lock", "more than 1000 kernels", dependency_tree(1000, "lock")),
    Case(
        "kernels to run with",
        "127.0 KiB",
        dependency_tree(300, "run", *TARGET, "--no-link", "true"),
    ),
]

WITHIN = [
    Case(
        "JSON: the most keys",
        "`branches` is missing",
        answer("refs", lambda: dict.fromkeys(names(499_000, "k" * 50 + "{}"), 0)),
    ),
    Case(
        "JSON: the most line breaks",
        "not valid JSON",
        answer("refs", lambda: b"\n" * (2 * MIB - 1) + b"x"),
    ),
    Case(
        "TOML: the most tables",
        "unknown key",
        lock(lambda: LOCK + numbered("t{}.a = 1\nt{}.b = 1\n", 74_000)),
    ),
    Case(
        "TOML: the most lists of tables",
        "unknown key",
        lock(lambda: LOCK + numbered("[[t{}]]\n", 74_000) * 2),
    ),
    Case("a lock of the most specs", "Removed", lock(lambda: lock_with_specs(16))),
    Case(
        "a manifest of unknown words",
        "unknown dependency",
        manifest(
            lambda: (
                MANIFEST.format(version=1).replace("-noarch", "")
                + f"[kernel.a]\nbackend = 'cpu'\nsrc = []\ndepends = {names(58_000, 'cutlass_{}')}"
            )
        ),
    ),
    Case(
        "the most builds and packages",
        "torch-b1998",
        repository(
            lambda: {
                f"build/torch-b{n}/metadata.json": json.dumps(
                    {"python-depends": names(256, f"p{n}-{{}}")}
                )
                for n in range(1999)
            },
            "info",
            "acme/gelu",
        ),
    ),
    Case(
        "ELF: the most symbols",
        '"operations": []',
        library(lambda: crafted.elf_exporting(2_000_000, b"x" * 128)),
    ),
    Case(
        "ELF: the most sections",
        '"operations": []',
        library(lambda: crafted.elf(section_count=1_000_000)),
    ),
    Case("CUDA: 16 GiB of compressed images", "9.0", library(fatbin_of_bombs)),
]


def post(path, make, **options):
    """A registry's case sends its request, to `acme/gelu`, and returns the answer."""
    return lambda registry: registry.post(path, make(), status=None, **options)


def commit(make):
    return post(f"{API}/commit/main", make)


def copies(count, pattern="n{}"):
    def send(registry):
        if "actions" in registry.batch("acme/gelu", b"x"):
            registry.request("PUT", registry.upload_url("acme/gelu", b"x"), b"x", status=200)
        lines = [("lfsFile", {"path": path, **lfs_object(b"x")}) for path in names(count, pattern)]
        return registry.commit("acme/gelu", commit_body(operations=lines), status=None)

    return send


FORM = {"Content-Type": "application/x-www-form-urlencoded"}
BEYOND_THE_REGISTRY = [
    Case("a path's bytes", "1024 bytes", commit(lambda: commit_body({"a" * 1025: ""}))),
    Case("a path's parts", "32 parts", commit(lambda: commit_body({"a/" * 32 + "a": ""}))),
    Case("a folder's entries", "over 10000 entries", copies(10_001)),
    Case("a commit's operations", "50000 operations", copies(50_001)),
    Case("a commit's line", "128.0 KiB", commit(lambda: commit_body(description="x" * 128 * KIB))),
    Case("a commit's title", "4096 bytes", commit(lambda: commit_body(summary="x" * 4097))),
    Case("a ref's name", "not the name of a branch", post(f"{API}/branch/{'a' * 256}", dict)),
    Case(
        "files to preupload",
        "1000 files",
        post(f"{API}/preupload/main", lambda: {"files": [{}] * 1001}),
    ),
    Case(
        "LFS objects",
        "1000 objects",
        post(
            "/kernels/acme/gelu.git/info/lfs/objects/batch",
            lambda: {"operation": "upload", "objects": [{}] * 1001},
        ),
    ),
    Case(
        "paths asked for",
        "2000 paths",
        post(f"{API}/paths-info/main", lambda: {"paths": names(2001)}),
    ),
    Case(
        "a form's fields",
        "4096 fields",
        post(f"{API}/paths-info/main", lambda: b"a=1&" * MIB, headers=FORM),
    ),
    Case(
        "a search's words",
        "16 words",
        lambda registry: registry.get(f"/api/kernels?search={'+'.join(names(17))}", None),
    ),
    Case(
        "a request's headers",
        "",
        lambda registry: registry.get("/", None, headers={"X-More": "x" * 65 * KIB}),
    ),
]
