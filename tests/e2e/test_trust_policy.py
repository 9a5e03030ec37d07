"""`[trust]` governs what is installed: from a hub, from the cache, a bundle or a mirror."""

import json
import shutil

import pytest

from support.builds import release_files
from support.cli import Khub
from support.sigstore_instance import ISSUER, REPOSITORY

TARGET = ("--target", "cpu,torch=2.13", "--no-link")
INSTALL = ("install", "acme/gelu", *TARGET)
SYNC = ("sync", *TARGET)
METADATA = "build/torch-cpu/metadata.json"
COMMUNITY = "https://github.com/huggingface/kernels-community"


@pytest.fixture
def user(khub, plain_hub):
    return khub.use_hub(plain_hub.url)


def signers(*keys, required=False):
    flag = json.dumps(required)
    entries = [f'{{ kernels = "acme/*", key = "{key}", required = {flag} }}' for key in keys]
    return f"[trust]\nsigners = [{', '.join(entries)}]\n"


def project(user, trust=""):
    (user.cwd / "khub.toml").write_text(f'[dependencies]\n"acme/gelu" = 1\n\n{trust}')
    return user.cwd / "khub.lock"


def is_cached(user):
    return any(user.cache.glob("kernels--*/snapshots/*/build/*"))


def test_a_required_signer_is_enforced(author, user):
    ours, theirs = author.new_key("ours"), author.new_key("theirs")
    user.write_config(signers(ours[1], required=True))

    author.build().publish()
    assert "is not signed" in user(*INSTALL, "--trust", status=5).err
    author.publish("--key", theirs[0])
    assert theirs[2] in user(*INSTALL, status=5).err
    assert not is_cached(user)

    author.publish("--key", ours[0])
    user(*INSTALL)
    assert is_cached(user)


@pytest.mark.parametrize("with_digest", [False, True])
def test_a_hub_cannot_change_a_signed_build(author, user, plain_hub, with_digest):
    author.build().publish("--key", author.new_key("ours")[0])
    forged = release_files("gelu", ["torch-cpu"], files={"__init__.py": "harm = 1"})
    if not with_digest:
        del forged[METADATA]
    plain_hub.add("acme/gelu", forged)

    done = user(*INSTALL, status=5)

    assert ("is invalid" if with_digest else "digest") in done.err
    assert not is_cached(user)


def test_a_signed_build_cannot_be_served_as_another_version(author, user, plain_hub):
    key = author.new_key("ours")
    author.build().publish("--key", key[0])
    plain_hub.add("acme/gelu", plain_hub.repo("acme/gelu").files("v1"), branch="v2")
    user.write_config(signers(key[1]))
    assert "signed as version 1" in user("install", "acme/gelu@2", *TARGET, status=5).err


@pytest.mark.parametrize("required", [False, True])
def test_a_signed_build_that_a_branch_inherited_is_passed_over(author, user, plain_hub, required):
    key = author.new_key("ours")
    author.build().publish("--key", key[0])
    plain_hub.add("acme/gelu", plain_hub.repo("acme/gelu").files("v1"), branch="v2")
    user.write_config(signers(key[1], required=required))

    def taken(*command):
        done = user(*command, "--json")
        assert "signed as version 1" in done.err
        return [(kernel["version"], kernel["variant"]) for kernel in done.json["kernels"]]

    assert taken(*INSTALL) == [(1, "torch-cpu")]
    author.build(["torch-universal"], 2).publish("--key", key[0])
    assert taken(*INSTALL, "--upgrade") == [(2, "torch-universal")]
    (user.cwd / "khub.toml").write_text('[dependencies]\n"acme/gelu" = 2\n')
    assert taken(*SYNC) == [(2, "torch-universal")]


def test_a_keyless_signer_is_known_by_issuer_and_repository(author, user, sigstore):
    (user.cwd / "root.json").write_text(json.dumps(sigstore.trusted_root()))
    rule = f'kernels = "acme/*", issuer = "{ISSUER}", repository = "{REPOSITORY}", required = true'
    lock = project(user, f'[trust]\ntrusted-root = "root.json"\nsigners = [{{ {rule} }}]')

    author.build().sign_keyless(sigstore, repository=REPOSITORY + "-fork")
    author.publish()
    assert "whom the policy does not name" in user(*SYNC, status=5).err

    author.sign_keyless(sigstore)
    author.publish()
    user(*SYNC)
    assert f"{REPOSITORY} via {ISSUER}" in lock.read_text()


def test_a_project_cannot_replace_the_root_of_the_users_signers(author, user, sigstore):
    author.build().sign_keyless(sigstore)
    author.publish()
    (user.cwd / "root.json").write_text(json.dumps(sigstore.trusted_root()))
    rule = f'kernels = "acme/*", issuer = "{ISSUER}", repository = "{REPOSITORY}"'
    user.write_config(f"[trust]\nsigners = [{{ {rule}, required = true }}]")
    project(user, f'[trust]\ntrusted-root = "root.json"\nsigners = [{{ {rule} }}]')

    assert "not in the trusted root" in user(*INSTALL, status=5).err
    user(*INSTALL, "--trusted-root", "root.json")


@pytest.mark.parametrize(
    ("owner", "workflow", "status"),
    [
        ("kernels-community", "build.yaml@refs/heads/main", 0),
        ("kernels-community", "build.yaml@refs/pull/1/merge", 5),
        ("acme", "build.yaml@refs/heads/main", 5),
    ],
)
def test_the_community_workflows_sign_for_their_namespace(
    author, user, sigstore, owner, workflow, status
):
    signer = f"{COMMUNITY}/.github/workflows/{workflow}"
    author.build().sign_keyless(sigstore, repository=COMMUNITY, workflow=signer)
    author.publish("--repo-id", f"{owner}/gelu")
    (user.cwd / "root.json").write_text(json.dumps(sigstore.trusted_root()))
    user.write_config('[trust]\nsigners = [{ kernels = "*", required = true }]')

    user("install", f"{owner}/gelu", *TARGET, "--trusted-root", "root.json", status=status)


@pytest.mark.parametrize("command", [INSTALL, SYNC], ids=["install", "sync"])
def test_a_stricter_policy_applies_to_what_is_cached_and_offline(author, user, command):
    key = author.new_key("ours")
    commit = author.build().publish("--key", key[0])["commit"]
    project(user)
    user(*command)

    user.write_config(signers(key[1], required=True))
    user(*command, "--offline")
    user.write_config(signers(author.new_key("theirs")[1], required=True))
    assert "requires a signer" in user(*command, "--offline", status=5).err
    user.write_config(f'[trust]\ndeny = [{{ commit = "{commit}", reason = "it leaks" }}]')
    assert "it leaks" in user(*command, "--offline", status=5).err


def test_a_denied_build_is_not_downloaded(author, user, plain_hub):
    commit = author.build(files={"a.bin": b"a"}).publish()["commit"]
    plain_hub.requests.clear()
    user.write_config(f'[trust]\ndeny = ["{commit}"]')
    assert "denied" in user(*INSTALL, status=5).err
    assert "build/torch-cpu/a.bin" not in plain_hub.downloads()


@pytest.mark.parametrize("change", ["unsigned", "other key"])
def test_an_update_to_another_signer_waits_until_it_is_accepted(author, user, change):
    first, second = author.new_key("first"), author.new_key("second")
    author.build().publish("--key", first[0])
    lock = project(user, signers(first[1], second[1]))
    user("lock")
    before = lock.read_text()
    assert first[2] in before
    signing = ("--key", second[0]) if change == "other key" else ()
    commit = author.build(files={"new.py": ""}).publish(*signing)["commit"]

    assert first[2] in user("update", status=5).err
    assert lock.read_text() == before

    user("update", "--accept-signer-change")
    assert commit in lock.read_text()
    assert (second[2] in lock.read_text()) == bool(signing)


def test_a_locked_signer_must_still_be_known(author, user):
    key = author.new_key("ours")
    author.build().publish("--key", key[0])
    project(user, signers(key[1]))
    user(*SYNC)

    project(user)
    assert "the lock records the signer" in user(*SYNC, "--offline", status=5).err


def test_policy_holds_through_a_bundle(author, user, tmp_path):
    key = author.new_key("ours")
    commit = author.build().publish("--key", key[0])["commit"]
    project(user, signers(key[1], required=True))
    user("bundle", "create", "-o", "kernels.tar.zst", *TARGET[:2])
    site = Khub(tmp_path / "site")
    shutil.copytree(user.cwd, site.cwd, dirs_exist_ok=True)
    bring_in = ("bundle", "import", "kernels.tar.zst", "--offline")

    stranger = signers(author.new_key("theirs")[1], required=True)
    for config in (stranger, f'[trust]\ndeny = ["{commit}"]'):
        site.write_config(config)
        site(*bring_in, status=5)
        assert not is_cached(site)

    site.write_config("")
    site(*bring_in)
    site(*SYNC, "--offline")
