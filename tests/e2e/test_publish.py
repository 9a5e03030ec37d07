"""`khub publish`, against a hub that answers as huggingface.co does."""

import base64
import hashlib
import json
import random

import pytest

from support.builds import MACHINE, release_files, write_files
from support.http_server import Response
from support.publishing import writes_to

CPU = "build/torch-cpu/"


def on_hub(plain_hub, revision="v1"):
    return plain_hub.repo("acme/gelu").files(revision)


def test_builds_arrive_whole_in_one_commit(author, plain_hub):
    plain_hub.part_size = 1000
    large = random.Random(1).randbytes(3500)
    files = {"small.bin": b"\0" * 10, "large.bin": large, "empty.bin": b"", "a b+#%é.txt": "x"}
    author.build(["torch-cpu", "torch-cuda"], files=files)
    write_files(author.cwd / CPU, {"__pycache__/x.cpython-312.pyc": "", "y.pyc": ""})

    result = author.publish()

    repo = plain_hub.repo("acme/gelu")
    assert (result["kernel"], result["version"]) == ("acme/gelu", 1)
    assert result["variants"] == ["torch-cpu", "torch-cuda"]
    assert repo.branches == {"main": repo.history("v1")[1].id, "v1": result["commit"]}
    published = on_hub(plain_hub)
    del published[".gitattributes"]
    assert published == release_files("gelu", ["torch-cpu", "torch-cuda"], files=files)
    # Both variants have the same two large files, which are sent once and without the token.
    uploads = plain_hub.seen("lfs-put") + plain_hub.seen("lfs-part")
    assert sorted(len(request.body) for request in uploads) == [10, 500, 1000, 1000, 1000]
    assert {request.token for request in uploads + plain_hub.seen("lfs-complete")} == {None}
    assert len(plain_hub.seen("commit")) == 1


def test_publishing_again_changes_nothing(author, plain_hub):
    author.build(files={"weights.bin": b"123"}, metadata=False)
    write_files(author.cwd, {"CARD.md": "# gelu", "benchmarks/benchmark.py": ""})
    first = author.publish()
    plain_hub.requests.clear()

    again = author.publish()

    assert (first["changed"], again["changed"]) == (True, False)
    assert again["commit"] == first["commit"]
    assert writes_to(plain_hub) == []
    assert author("publish").out == "acme/gelu@1 is up to date\n"


def test_only_the_carried_variants_are_replaced_and_only_changes_are_sent(author, plain_hub):
    author.build(["torch-cpu", "torch-cuda"], files={"same.bin": b"1", "old.py": ""}).publish()
    plain_hub.requests.clear()

    result = author.build(files={"same.bin": b"1", "new.py": "x = 1"}).publish()

    assert sorted(result["written"]) == [CPU + "metadata.json", CPU + "new.py"]
    assert result["deleted"] == [CPU + "old.py"]
    assert writes_to(plain_hub) == ["commit"]
    assert "build/torch-cuda/old.py" in on_hub(plain_hub)
    assert CPU + "old.py" not in on_hub(plain_hub)


def test_a_new_version_inherits_no_builds(author, plain_hub):
    inherited = {"build/torch-rocm/__init__.py": "", "benchmarks/old.py": "", "LICENSE": "MIT"}
    plain_hub.add("acme/gelu", inherited, branch="main")

    author.build(version=2).publish()

    kept = {".gitattributes", "LICENSE", CPU + "__init__.py", CPU + "metadata.json"}
    assert set(on_hub(plain_hub, "v2")) == kept
    assert set(inherited) <= set(on_hub(plain_hub, "main"))


def test_missing_metadata_is_made_from_the_manifests(author, plain_hub):
    author.build(metadata=False)
    predicate = {"type": "Kind", "value": "cpu"}
    (author.cwd / "khub.toml").write_text('[package]\nrequires = { type = "Kind", value = "cpu" }')

    author.publish()

    files = on_hub(plain_hub)
    metadata = json.loads(files[CPU + "metadata.json"])
    digest = base64.b64encode(hashlib.sha256(files[CPU + "__init__.py"]).digest()).decode()
    assert metadata.pop("id").startswith("_gelu_cpu_")
    assert metadata == {
        "name": "gelu",
        "version": 1,
        "license": "MIT",
        "python-depends": ["einops"],
        "kernel-depends": [],
        "backend": {"type": "cpu"},
        "khub": {"requires": predicate},
        "digest": {"algorithm": "sha256", "files": {"__init__.py": digest}},
    }
    assert not (author.cwd / CPU / "metadata.json").exists()


def test_measured_floors_are_signed_and_refuse_an_install_before_any_download(author, plain_hub):
    variant = f"tvm-ffi01-cpu-{MACHINE}-linux"
    source = "#include <sys/random.h>\nlong seed(char* to) { return getrandom(to, 1, 0); }"
    author.run("cc", "-shared", "-fPIC", "-o", "gelu.so", "-x", "c", "-", stdin=source)
    author.build([variant], files={"gelu.so": (author.cwd / "gelu.so").read_bytes()})
    private, public, _ = author.new_key("acme")

    author.publish("--key", private)

    metadata = json.loads(on_hub(plain_hub)[f"build/{variant}/metadata.json"])
    assert metadata["khub"]["floors"] == {"glibc": "2.25"}
    plain_hub.requests.clear()
    rule = f'{{ kernels = "*", key = "{public}", required = true }}'
    author.write_config(f"[trust]\nsigners = [{rule}]")
    install = ("install", "acme/gelu", "--no-link", "--target")
    assert "2.25" in author(*install, "cpu,tvm_ffi=0.1,glibc=2.17", status=3).err
    assert f"build/{variant}/gelu.so" not in plain_hub.downloads()
    author(*install, "cpu,tvm_ffi=0.1,glibc=2.25")


def test_partial_metadata_keeps_what_it_says(author, plain_hub):
    author.build(metadata={"digest": None, "license": "BSD-3-Clause", "theirs": [1]}).publish()

    metadata = json.loads(on_hub(plain_hub)[CPU + "metadata.json"])
    assert (metadata["license"], metadata["theirs"]) == ("BSD-3-Clause", [1])
    assert list(metadata["digest"]["files"]) == ["__init__.py"]


@pytest.mark.parametrize("parent", ["result", "build", "."])
def test_variants_are_found_without_a_manifest(author, plain_hub, tmp_path, parent):
    store = write_files(tmp_path / "store", {"torch-universal/__init__.py": "x = 1"})
    write_files(store, {"torch-typo-cpu/__init__.py": ""})
    folder = author.cwd / "kernel"
    if parent != ".":
        folder.mkdir()
    (folder / parent).symlink_to(store)

    assert "--repo-id" in author("publish", "kernel", status=2).err
    done = author("publish", "kernel", "--repo-id", "acme/Fused_Ops", "--branch", "v3")

    assert "`torch-typo-cpu` is left out" in done.err
    files = plain_hub.repo("acme/Fused_Ops").files("v3")
    metadata = json.loads(files["build/torch-universal/metadata.json"])
    assert (metadata["name"], metadata["version"]) == ("fused-ops", 3)


def test_the_branch_comes_from_the_flag_then_the_manifest(author, plain_hub):
    manifest = author.build().cwd / "build.toml"
    manifest.write_text(manifest.read_text().replace("repo-id", 'branch = "next"\nrepo-id'))

    assert author.publish()["branch"] == "next"
    assert author.publish("--branch", "feature/x")["version"] is None
    assert author.publish(author.cwd / CPU, "--branch", "main")["variants"] == ["torch-cpu"]
    assert set(plain_hub.repo("acme/gelu").branches) == {"main", "next", "feature/x"}
    author("publish", "--branch", "a..b", status=2)


def test_a_dry_run_needs_no_token_and_writes_nothing(author, plain_hub):
    author.build(files={"old.py": ""})
    assert author.publish("--dry-run", env={"HF_TOKEN": None})["changed"]
    assert plain_hub.repos == {}

    author.publish()
    plain_hub.requests.clear()
    done = author.build()("publish", "--dry-run")

    assert done.out.splitlines()[1:] == [f"  write  {CPU}metadata.json", f"  delete {CPU}old.py"]
    assert writes_to(plain_hub) == []


def test_the_card_goes_to_main_and_benchmarks_to_the_version(author, plain_hub):
    author.build()
    benchmarks = {"benchmarks/benchmark_a.py": "a", "benchmarks/notes.txt": ""}
    write_files(author.cwd, {"build/CARD.md": "# gelu", **benchmarks})
    author.publish()
    (author.cwd / "benchmarks/benchmark_a.py").rename(author.cwd / "benchmarks/benchmark_b.py")
    author.publish()

    assert on_hub(plain_hub, "main")["README.md"] == b"# gelu"
    on_branch = [path for path in on_hub(plain_hub) if path.startswith("benchmarks/")]
    assert on_branch == ["benchmarks/benchmark_b.py"]


def test_a_card_template_is_filled_in(author, plain_hub):
    card = "# {{ repo_id }} v{{ version }}, {{ license }}\n{{ functions[0] }}\n"
    card += "{% for layer in layers %}\n- {{ layer }}\n{% endfor %}\n"
    package = {
        "torch-ext/gelu/__init__.py": '__all__ = ["layers", "tanh", "gelu"]\n',
        "torch-ext/gelu/layers.py": "class Gelu:\n    class Inner: ...\nclass Tanh: ...\n",
    }
    write_files(author.build().cwd, {"CARD.md": card, **package})
    author("publish", "--repo-id", "acme/gelu")
    assert on_hub(plain_hub, "main")["README.md"] == b"# acme/gelu v1, mit\ntanh\n- Gelu\n- Tanh\n"


def test_a_template_that_cannot_be_filled_in_is_not_published(author, plain_hub):
    write_files(author.build().cwd, {"CARD.md": "# gelu\n{% include '.env' %}"})
    assert "CARD.md:2: `include` is not supported" in author("publish").err
    assert "README.md" not in on_hub(plain_hub, "main")


def test_private_never_publishes_to_a_public_repository(author, plain_hub):
    author.build().publish("--private")
    assert plain_hub.repo("acme/gelu").private

    plain_hub.repo("acme/gelu", private=False)
    plain_hub.requests.clear()
    done = author.build(files={"secret.py": ""})("publish", "--private", status=5)
    assert "is public" in done.err
    assert writes_to(plain_hub) == []


def test_a_pull_request_needs_no_membership_and_moves_no_branch(author, plain_hub):
    outsider = {"HF_TOKEN": plain_hub.add_token("hf_guest", "guest", orgs=["other"])}
    assert "needs the branch `v1`" in author.build()("publish", "--create-pr", status=3).err
    head = author.publish()["commit"]

    author.build(files={"fix.bin": b"fixed"})
    result = author.publish("--create-pr", env=outsider)

    assert result["pull_requests"] == [f"{plain_hub.url}/kernels/acme/gelu/discussions/1"]
    assert plain_hub.repo("acme/gelu").branches["v1"] == head
    assert on_hub(plain_hub, "refs/pr/1")[CPU + "fix.bin"] == b"fixed"


def test_every_problem_is_reported_at_once_and_nothing_is_uploaded(author, plain_hub):
    author.build().publish()
    author.build(["torch-cpu", "torch-cuda"], files={"__init__.py": "__all__ = ['VARIANT']"})
    write_files(author.cwd, {"build/torch-cuda/extra.py": "", "CARD.md": "---\nlicense: 1\n---"})
    plain_hub.fail("validate-yaml", Response.of_json({"errors": [{"message": "bad licence"}]}, 400))
    plain_hub.requests.clear()

    done = author("publish", status=5)

    for problem in ("`extra.py` is not in the digest", "loses `VERSION`", "bad licence"):
        assert problem in done.err
    assert writes_to(plain_hub) == []


def test_bad_builds_are_reported_even_if_the_hub_is_out_of_reach(author):
    write_files(author.build().cwd / CPU, {"__init__.py": "changed = 1"})
    assert "digest" in author("publish", "--offline", status=5).err


def test_a_link_is_published_as_its_file_or_refused(author, plain_hub):
    link = author.build(metadata=False).cwd / CPU / "shared"
    for target in (author.home, "absent"):
        link.symlink_to(target)
        assert "leads to no file" in author("publish", status=2).err
        link.unlink()
    link.symlink_to("__init__.py")
    author.publish()
    assert on_hub(plain_hub)[CPU + "shared"] == on_hub(plain_hub)[CPU + "__init__.py"]


def test_a_dropped_platform_is_a_warning_unless_strict(author):
    author.build(["torch-cpu", "torch-rocm"]).publish()
    author.build(version=2)
    assert "drops rocm" in author("publish", "--strict", status=5).err
    assert "drops rocm" in author("publish").err


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "there are no builds"),
        ({"build/torch-gpu-x/__init__.py": ""}, "`torch-gpu-x` is not the name of a variant"),
        ({CPU + "metadata.json": "{"}, "metadata.json"),
        ({CPU + "a\\b.py": ""}, "a\\b.py"),
        ({CPU + "caf\udce9.py": ""}, "UTF-8"),
    ],
)
def test_a_folder_that_cannot_be_published_is_bad_input(author, plain_hub, files, words):
    write_files(author.cwd, files)
    assert words in author("publish", "--repo-id", "acme/gelu", status=2).err
    assert plain_hub.requests == []
