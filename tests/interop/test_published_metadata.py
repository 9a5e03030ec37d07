"""What `khub publish` writes is what the released `kernels` reads."""

from support.builds import write_files

LOAD = """
import sys
from pathlib import Path
from kernels._rust import Digest, Metadata

for folder in sorted(Path(sys.argv[1]).iterdir()):
    metadata = Metadata.read_from_file(folder / "metadata.json")
    metadata.digest.validate(Digest.hash_variant(metadata.digest.algorithm, folder))
    print(metadata.name, metadata.version, metadata.id)
"""


def test_kernels_accepts_completed_metadata_and_its_digest(author, plain_hub, environments):
    variants = ["torch-cpu", "torch-cuda", "torch-npu", "torch-universal"]
    author.build(variants, metadata=False, files={"inner/metadata.json": "{}", "é.bin": b"1"})
    (author.cwd / "build.toml").unlink()
    author.publish("--repo-id", "acme/Fused_GELU", "--key", author.new_key("acme")[0])
    copy = write_files(author.home / "copy", plain_hub.repo("acme/Fused_GELU").files("v1"))

    done = author.run(environments.real("kernels").python, "-c", LOAD, copy / "build")

    read = [line.split() for line in done.out.splitlines()]
    assert [words[:2] for words in read] == [["fused-gelu", "1"]] * len(variants)
    assert len({words[2] for words in read}) == len(variants)
