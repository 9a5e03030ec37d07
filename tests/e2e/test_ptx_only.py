"""`9.0+PTX` promises machine code too, so a library that has only the PTX is told apart."""

import json

import pytest

from support.binaries import library
from support.builds import MACHINE, release_files, write_files
from support.trials import fatbin_source
from support.user import cuda

# By its name, this one comes first.
STABLE = f"torch-stable-abi210-cu130-{MACHINE}-linux"
NATIVE = cuda("130")
H100 = f"nvidia/h100,torch=2.13,cuda=13.0,machine={MACHINE}"


def builds(archs):
    def build(variant, code):
        files = {"_k.so": library(fatbin_source(code))}
        return release_files("gelu", {variant: archs}, files=files)

    return build(STABLE, "ptx90/9.0") | build(NATIVE, "90 ptx90/9.0")


def installed(khub, target=H100):
    answer = khub.json("install", "acme/gelu", "--target", target, "--no-link")
    return answer["kernels"][0]["variant"]


def test_publishing_records_it_and_locks_keep_it(author, project, plain_hub):
    write_files(author.cwd, builds(None))
    author.publish("--repo-id", "acme/gelu")
    files = plain_hub.repo("acme/gelu").files("v1")
    stable, native = (json.loads(files[f"build/{v}/metadata.json"]) for v in (STABLE, NATIVE))
    assert stable["backend"]["archs"] == stable["khub"]["without-machine-code"] == ["9.0+PTX"]
    assert "without-machine-code" not in native["khub"]

    why = author.json("why", "acme/gelu", "--target", H100 + ",ptx_jit=false")
    assert [each["verdict"] for each in why["variants"]] == ["yes", "no"]
    project.depend({"acme/gelu": 1}, h100=H100)
    project("lock")
    plain_hub.requests.clear()
    assert project.synced("--locked", "--target", "h100") == [("acme/gelu", NATIVE)]
    assert not any(STABLE in path for path in plain_hub.downloads())


@pytest.mark.parametrize("archs", [None, ["9.0"], ["9.0+PTX"]])
@pytest.mark.parametrize("target", [H100, H100 + ",ptx_jit=false"])
def test_the_files_show_it_where_the_metadata_does_not(khub, plain_hub, archs, target):
    plain_hub.add("acme/gelu", builds(archs))
    khub.use_hub(plain_hub.url)
    assert [installed(khub, target) for _ in range(2)] == [NATIVE, NATIVE]


def test_ptx_alone_is_taken_where_there_is_nothing_better(khub, plain_hub):
    plain_hub.add("acme/gelu", builds(["9.0+PTX"]))
    plain_hub.add("acme/gelu", {}, delete=[f"build/{NATIVE}"])
    assert installed(khub.use_hub(plain_hub.url)) == STABLE
