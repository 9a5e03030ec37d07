"""Input beyond each limit of docs/limits.md, and the costliest that we know within them.

`tests/e2e/test_limits.py` checks the answers, and `tests/bench/limits.py` what they cost. A case's
`prepare(khub, hub)` lays the input out, and returns the command that reads it.
"""

import json
import struct

from support import crafted_libraries as crafted
from support.caches import MIB, install_words
from support.http_server import Response
from support.oversized_inputs import (
    BUILD,
    CATALOG,
    KIB,
    LOCK,
    PIN,
    Case,
    Files,
    answer,
    arguments,
    bundle,
    bundled_build,
    card,
    chained_targets,
    compressed_offload_bundles,
    declared,
    dependency_chain,
    dependency_tree,
    dependency_tree_with_a_tail,
    dependency_web,
    endless_large_pages,
    environment,
    fatbin_of_bombs,
    features,
    files,
    gzip_bomb,
    hip_section,
    library,
    linked,
    listed,
    lock,
    lock_with_chain,
    lock_with_specs,
    manifest,
    many_builds,
    many_files,
    metadata,
    names,
    negations,
    numbered,
    predicate,
    project,
    redirects,
    repository,
    schema,
    signature,
    sigstore_bundle,
    target,
    wide_project,
)
from support.publishing import MANIFEST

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
    Case("targets in all", "over 4096 targets", target(lambda: chained_targets(256, 13))),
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
    Case("a lock's specs", "more than 4096 dependencies", lock(lambda: lock_with_specs(17))),
    Case("a lock's chain", "more than 4096 dependencies", lock(lambda: lock_with_chain(91))),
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
        "an installed variant's name",
        "longer than 160 bytes",
        bundle(lambda: {"builds": [{**bundled_build(1), "variant": "torch-" + "x" * 155}]}),
    ),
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
    Case("ELF: a hash chain", "longer than 16384", linked(crafted.elf_with_endless_chain)),
    Case(
        "Mach-O: parts",
        "neither an ELF nor a 64-bit Mach-O",
        library(lambda: struct.pack(">II", 0xCAFEBABE, 31) + bytes(31 * 20)),
    ),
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

# Their hubs take seconds to lay out.
BEYOND_AND_SLOW = [
    Case("a build's files", "over 100000 files", answer("tree", many_files, "*/torch-cpu")),
    Case("an install's kernels", "more than 1000 kernels", dependency_tree(1000, *install_words())),
    Case("kernels to lock", "more than 1000 kernels", dependency_tree(1000, "lock")),
    Case("a web to install", "more than 4096 dependencies", dependency_web(256, *install_words())),
    Case("a web to lock", "more than 4096 dependencies", dependency_web(256, "lock")),
]

# Only the last kernel names the one too many, so all before it have to be read.
BEYOND_AT_THE_END = [
    Case(
        "a chain to install", "more than 4096 dependencies", dependency_chain(91, *install_words())
    ),
    Case("a chain to lock", "more than 4096 dependencies", dependency_chain(999, "lock")),
    Case(
        "a tail to install",
        "more than 1000 kernels",
        dependency_tree_with_a_tail(1000, *install_words()),
    ),
    Case("a tail to lock", "more than 1000 kernels", dependency_tree_with_a_tail(1000, "lock")),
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
    Case("a project of the most dependencies", "acme/n999", wide_project(1000, "lock")),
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
