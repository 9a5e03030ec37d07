"""`khub key generate`, `khub sign` and `khub publish --key`."""

import base64
import hashlib
import json
import stat
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support.publishing import writes_to

METADATA = "build/torch-cpu/metadata.json"
SIGNATURE = METADATA + ".sigstore"


def check_signed(metadata, bundle, public_key):
    """Verifies with another library than khub's own code."""
    key = serialization.load_pem_public_key(Path(public_key).read_bytes())
    signature = base64.b64decode(json.loads(bundle)["messageSignature"]["signature"])
    key.verify(signature, metadata, ec.ECDSA(hashes.SHA256()))


def test_a_new_key_is_private_and_never_replaces_a_file(khub):
    made = khub.json("key", "generate", "keys/acme")

    private = khub.cwd / "keys/acme.key"
    key = serialization.load_pem_private_key(private.read_bytes(), None)
    der = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    assert made["signer"] == "key:" + hashlib.sha256(der).hexdigest()
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    before = private.read_bytes()
    assert "exists" in khub("key", "generate", "keys/acme", status=2).err
    assert private.read_bytes() == before


def test_an_encrypted_key_needs_its_password(author):
    password = {"KHUB_KEY_PASSWORD": "open sesame"}
    assert author.json("key", "generate", env=password)["encrypted"]
    sign = ("sign", "--key", "khub.key")

    assert "needs a password" in author.build()(*sign, status=2).err
    assert "does not open" in author(*sign, env={"KHUB_KEY_PASSWORD": "x"}, status=2).err
    author(*sign, env=password)


def test_signing_completes_the_metadata_and_is_done_once(author):
    private, public, signer = author.new_key("acme")
    author.build(metadata=False)

    assert author.json("sign", "--key", private) == {
        "signer": signer,
        "variants": ["torch-cpu"],
        "changed": True,
    }

    metadata, bundle = (author.cwd / METADATA).read_bytes(), (author.cwd / SIGNATURE).read_bytes()
    check_signed(metadata, bundle, public)
    assert list(json.loads(metadata)["digest"]["files"]) == ["__init__.py"]
    assert not author.json("sign", "--key", private)["changed"]
    assert (author.cwd / SIGNATURE).read_bytes() == bundle
    assert author.json("verify", "--file", METADATA, "--key", public)["signer"] == signer
    author("verify", "--file", METADATA, "--key", author.new_key("other")[1], status=5)


@pytest.mark.parametrize(
    ("make_key", "status"),
    [
        (lambda: ec.generate_private_key(ec.SECP384R1()), 0),
        (lambda: rsa.generate_private_key(65537, 2048), 0),
        (ed25519.Ed25519PrivateKey.generate, 2),
    ],
    ids=["p384", "rsa", "ed25519"],
)
def test_keys_from_other_tools_sign_or_are_refused(author, make_key, status):
    key, pem = make_key(), serialization.Encoding.PEM
    plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    (author.cwd / "their.key").write_bytes(key.private_bytes(pem, *plain).replace(b"\n", b"\r\n"))
    (author.cwd / "their.pub").write_bytes(b"\xef\xbb\xbf" + public.replace(b"\n", b"\r\n"))

    author.build()("sign", "--key", "their.key", status=status)

    if status == 0:
        author("verify", "--file", METADATA, "--key", "their.pub")
    assert "is a public key" in author("sign", "--key", "their.pub", status=2).err


def test_files_that_contradict_their_digest_are_not_signed(author):
    (author.build().cwd / "build/torch-cpu/__init__.py").write_text("changed = 1")
    author("sign", "--key", author.new_key("acme")[0], status=5)
    assert not (author.cwd / SIGNATURE).exists()


def test_publishing_with_a_key_again_changes_nothing(author, plain_hub):
    private, public, signer = author.new_key("acme")
    assert author.build(metadata=False).publish("--key", private)["signer"] == signer

    files = plain_hub.repo("acme/gelu").files("v1")
    check_signed(files[METADATA], files[SIGNATURE], public)
    assert not author.publish("--key", private)["changed"]
    assert not author.publish()["changed"]
    assert author.publish("--key", author.new_key("next")[0])["written"] == [SIGNATURE]


def test_an_unsigned_build_that_replaces_a_signed_one_is_pointed_out(author, plain_hub):
    author.build().publish("--key", author.new_key("acme")[0])
    assert "replaces a signed one" in author.build(files={"new.py": ""})("publish").err
    assert SIGNATURE not in plain_hub.repo("acme/gelu").files("v1")


def test_signed_metadata_is_never_rewritten(author, plain_hub, sigstore):
    author.build(metadata={"license": None}).sign_keyless(sigstore)
    (author.cwd / "khub.toml").write_text('[package]\nrequires = { type = "Kind", value = "cpu" }')

    done = author("publish")

    assert "`[package]`" in done.err
    files = plain_hub.repo("acme/gelu").files("v1")
    for path in (METADATA, SIGNATURE):
        assert files[path] == (author.cwd / path).read_bytes()


def test_a_stale_signature_stops_the_publish_unless_it_is_replaced(author, plain_hub):
    private = author.new_key("acme")[0]
    author.build()("sign", "--key", private)
    metadata = author.cwd / METADATA
    metadata.write_text(metadata.read_text().replace("Apache-2.0", "MIT"))

    assert "its signature is invalid" in author("publish", status=5).err
    assert writes_to(plain_hub) == []
    author.publish("--key", private)


def test_a_signed_build_cannot_go_to_the_branch_of_another_version(author):
    private = author.new_key("acme")[0]
    words = "are version 1, but go to the branch `v2`"
    assert words in author.build()("publish", "--branch", "v2", "--key", private, status=5).err
    assert words in author("publish", "--branch", "v2").err
