"""Times verifying one Sigstore signature, from reading the bundle and the trusted root onwards.

The bundles have the shape and the key sizes of the public instance's. Beside that stands what
`khub verify --file` adds to a bare start. It also loads and starts OpenSSL, which an install does
once, for its hashes.
"""

import argparse
import json
import statistics
import tempfile
import time

from support.builds import build_files, write_files
from support.cli import BUILD, Khub
from support.sigstore_instance import ISSUER, REPOSITORY, WORKFLOW, SigstoreInstance

GOAL_MS = 10
SHAPES = {"Rekor v1 with a timestamp": 1, "Rekor v2 with a timestamp": 2}
KEY = "A key, with no log"
# The proof has 15 hashes; those of the public log have about as many.
PLACE = (12345, 1 << 15)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few runs, to see that it works")
    runs = 5 if parser.parse_args().quick else 200

    with tempfile.TemporaryDirectory() as folder:
        khub, sigstore = Khub(folder), SigstoreInstance()
        metadata = build_files("gelu", "torch-cpu")["metadata.json"]
        (khub.cwd / "file").write_bytes(metadata)
        (khub.cwd / "root").write_text(json.dumps(sigstore.trusted_root()))
        verify = ["verify", "--file", "file", "--trusted-root", "root"]
        verify += ["--identity", WORKFLOW, "--issuer", ISSUER]
        commands = {"nothing": ["--version"]}
        for name, rekor in SHAPES.items():
            bundle = sigstore.sign(metadata, rekor=rekor, place=PLACE)
            (khub.cwd / name).write_text(json.dumps(bundle))
            commands[name] = [*verify, "--bundle", name]
        # The cheapest signature there is shows how much of the time is OpenSSL's start.
        write_files(khub.cwd / "torch-cpu", build_files("gelu", "torch-cpu"))
        signer = khub.json("key", "generate")["signer"]
        khub("sign", "--key", "khub.key")
        commands[KEY] = ["verify", "--file", "torch-cpu/metadata.json", "--key", "khub.pub"]

        program, verifying = BUILD / "tests" / "bench_signature", {}
        for name in SHAPES:
            lines = khub.run(program, "file", name, "root", runs).out.splitlines()
            signers, milliseconds = zip(*map(str.split, lines))
            assert signers == (REPOSITORY,) * runs
            verifying[name] = statistics.median(map(float, milliseconds))

        times = {name: [] for name in commands}
        for _ in range(runs):
            for name, command in commands.items():
                start = time.perf_counter()
                done = khub(*command)
                times[name].append((time.perf_counter() - start) * 1000)
                assert name == "nothing" or (signer if name == KEY else REPOSITORY) in done.out

    baseline = statistics.median(times["nothing"])
    print(f"`khub --version`: {baseline:.1f} ms (medians of {runs} runs)")
    for name in [*SHAPES, KEY]:
        added = statistics.median(times[name]) - baseline
        print(f"{name}\n  a whole process, with OpenSSL's start, adds {added:.1f} ms")
        if name in verifying:
            share = verifying[name] / GOAL_MS
            verdict = "met" if share < 1 else "MISSED"
            print(
                f"  verifying takes {verifying[name]:.1f} ms; {share:.2f}x of the goal, {verdict}"
            )
    print(f"goal: verifying takes under {GOAL_MS} ms")


if __name__ == "__main__":
    main()
