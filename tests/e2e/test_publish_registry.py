"""Publishing, yanking and trust, against `khub serve`."""

import json
import random

import pytest

from support.publishing import Author

API = "/api/kernels/acme/gelu"
WEB = "/kernels/acme/gelu/resolve"
TARGET = ("--target", "cpu,torch=2.13", "--no-link")


@pytest.fixture
def author(tmp_path, registry):
    return Author(tmp_path / "author").use_hub(registry.url, registry.token)


def branches(registry):
    return {
        ref["name"]: ref["targetCommit"] for ref in registry.get(f"{API}/refs").json["branches"]
    }


def test_a_release_is_published_replaced_and_yanked(author, registry):
    large = random.Random(1).randbytes(12 << 20)
    author.build(files={"large.bin": large, "old.py": ""}, metadata=False)
    (author.cwd / "CARD.md").write_text("# gelu")
    first = author.publish()

    assert set(branches(registry)) == {"main", "v1"}
    assert registry.get(f"{WEB}/v1/build/torch-cpu/large.bin").body == large
    assert registry.get(f"{WEB}/main/README.md").text == "# gelu"
    assert not author.publish()["changed"]

    second = author.build(files={"large.bin": large}).publish()
    assert second["uploaded_bytes"] < 1000 < len(large) < first["uploaded_bytes"]
    assert branches(registry)["v1"] == second["commit"]
    registry.get(f"{WEB}/v1/build/torch-cpu/old.py", status=404)

    author("yank", "acme/gelu@1", "--reason", "slow")
    (yank,) = registry.get(f"{WEB}/main/khub-advisories.json").json["yanks"]
    assert (yank["commit"], yank["use"]) == (second["commit"], first["commit"])


def test_private_releases_and_pull_requests(author, registry):
    head = author.build().publish("--private")["commit"]
    registry.get(f"{API}/refs", status=401)

    proposed = author.build(files={"fix.bin": b"\0fix"}).publish("--create-pr")

    refs = registry.get(f"{API}/refs?include_prs=1", token=registry.token).json
    assert [ref["targetCommit"] for ref in refs["pullRequests"]] == [proposed["commit"]]
    assert head in [ref["targetCommit"] for ref in refs["branches"]]


@pytest.mark.parametrize("scope", [("--read", "acme"), ("--write", "other")])
def test_a_token_without_the_right_is_refused(author, registry, scope):
    limited = {"HF_TOKEN": registry.new_token(*scope)}
    author.build()("publish", env=limited, status=4)
    head = author.publish()["commit"]
    author.build(files={"new.py": ""})("publish", env=limited, status=4)
    assert branches(registry)["v1"] == head


def test_jobs_that_publish_at_once_are_all_kept(registry, tmp_path):
    variants = ["torch-cpu", "torch-cuda", "torch-rocm", "torch-universal"]
    jobs = [Author(tmp_path / name).use_hub(registry.url, registry.token) for name in variants]
    for job, name in zip(jobs, variants, strict=True):
        job.build([name], files={"shared.bin": b"\0" * 100})

    for process in [job.start("publish") for job in jobs]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors

    listed = [entry["path"] for entry in registry.get(f"{API}/tree/v1/build").json]
    assert sorted(listed) == [f"build/{name}" for name in variants]
    assert set(branches(registry)) == {"main", "v1"}


def test_signers_and_yanks_hold_through_a_mirror(author, registry, registries, khub):
    ours, theirs = author.new_key("ours"), author.new_key("theirs")
    author.build().publish("--key", ours[0])
    rule = '[trust]\nsigners = [{{ kernels = "acme/*", key = {}, required = true }}]\n'
    (khub.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 1\n')
    khub.write_config(rule.format(json.dumps(ours[1])))
    khub("lock", "--hub", registry.url)
    author("yank", "acme/gelu@1", "--reason", "slow")
    khub.use_hub(registries("--upstream", registry.url).url)

    khub.write_config(rule.format(json.dumps(theirs[1])))
    assert "requires a signer" in khub("sync", "--locked", *TARGET, status=5).err
    khub.write_config(rule.format(json.dumps(ours[1])))
    assert "slow" in khub("sync", "--locked", *TARGET).err
    khub("audit", status=7)


def test_a_write_to_a_mirror_is_sent_upstream_and_not_to_a_pull_request(
    author, registry, registries
):
    author.build().publish()
    mirror = registries("--upstream", registry.url)
    author.use_hub(mirror.url, mirror.token).build(files={"new.py": ""})
    for command in (
        ["publish"],
        ["publish", "--create-pr"],
        ["publish", "--repo-id", "acme/other"],
        ["yank", "acme/gelu@1", "--reason", "slow"],
    ):
        hint = author.json(*command, status=4)["error"]["hint"]
        assert "is a mirror" in hint and "--hub URL" in hint
        assert "--create-pr" not in hint
