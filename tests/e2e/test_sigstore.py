"""`khub verify --file`, with bundles of a private Sigstore that are each wrong in one step."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from support.sigstore_instance import ISSUER, REPOSITORY, WORKFLOW, SigstoreInstance

ARTIFACT = b'{"name": "gelu"}\n'


@pytest.fixture
def verify(khub, sigstore):
    """Returns the signer, or else the error."""

    def run(bundle, root=None, artifact=ARTIFACT, identity=WORKFLOW, issuer=ISSUER):
        (khub.cwd / "file").write_bytes(artifact)
        (khub.cwd / "bundle").write_text(json.dumps(bundle))
        (khub.cwd / "root").write_text(json.dumps(root or sigstore.trusted_root()))
        files = ["--file", "file", "--bundle", "bundle", "--trusted-root", "root"]
        signer = ["--identity", identity, "--issuer", issuer]
        done = khub("verify", *files, *signer, "--json", status=None)
        assert done.status == (5 if "error" in done.json else 0), done.err
        return done.json.get("error") or done.json["signer"]

    return run


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"timestamp": False},
        {"rekor": 2},
        {"dsse": True},
        {"dsse": True, "rekor": 2},
        {"fault": "no-promise"},
        {"fault": "last-second"},
    ],
    ids=str,
)
def test_a_sound_bundle_gives_its_signer(verify, sigstore, shape):
    bundle = sigstore.sign(ARTIFACT, **shape)
    assert verify(bundle) == f"{REPOSITORY} via {ISSUER}"
    assert verify(bundle, artifact=ARTIFACT + b" ")["code"] == "integrity"


def test_an_rsa_key_an_email_and_the_older_layout_are_read(verify, sigstore):
    key = rsa.generate_private_key(65537, 2048)
    bundle = sigstore.sign(ARTIFACT, email="ci@example.com", key=key)
    material = bundle["verificationMaterial"]
    material["x509CertificateChain"] = {"certificates": [material.pop("certificate")]}
    bundle["mediaType"] = "application/vnd.dev.sigstore.bundle+json;version=0.2"
    assert verify(bundle, identity="ci@example.com") == f"ci@example.com via {ISSUER}"


def test_a_proof_holds_at_every_place_in_the_tree(verify, sigstore):
    for place in [(0, 1), *((index, 7) for index in range(7)), (8, 9), (12, 13)]:
        assert verify(sigstore.sign(ARTIFACT, place=place)) == f"{REPOSITORY} via {ISSUER}"


@pytest.mark.parametrize("other", [{"identity": WORKFLOW + "x"}, {"issuer": ISSUER + "/"}], ids=str)
def test_another_identity_is_refused(verify, sigstore, other):
    error = verify(sigstore.sign(ARTIFACT), **other)
    assert error["code"] == "untrusted"
    assert "someone else" in error["message"]


INVALID = {
    "other-digest": "made for other bytes",
    "forged-signature": "does not verify under its certificate's key",
    "forged-certificate": "chain does not hold",
    "expired-certificate": "not valid at the time of signing",
    "early-certificate": "not valid at the time of signing",
    "late-timestamp": "not valid at the time of signing",
    "no-key-usage": "not one for signing code",
    "no-extended-usage": "not one for signing code",
    "server-certificate": "not one for signing code",
    "two-issuers": "two different issuers",
    "forged-sct": "not the certificate log's",
    "entry-of-other-file": "records another file",
    "entry-of-other-signature": "records another signature",
    "entry-of-other-certificate": "records another signer",
    "mislabelled-entry": "not of the kind that it states",
    "wrong-proof": "does not lead to the log's root",
    "short-proof": "does not lead to the log's root",
    "long-proof": "does not lead to the log's root",
    "wrong-index": "does not lead to the log's root",
    "index-beyond-tree": "does not lead to the log's root",
    "checkpoint-of-other-size": "describes another tree",
    "checkpoint-of-other-root": "describes another tree",
    "forged-checkpoint": "checkpoint is not signed by the log",
    "only-witnessed-checkpoint": "checkpoint is not signed by the log",
    "forged-timestamp": "not signed by the timestamp authority",
    "timestamp-of-other-signature": "not granted for this signature",
    "refused-timestamp": "not granted for this signature",
}
UNCHECKABLE = {
    "no-sct": "in no certificate log",
    "no-entry": "in no transparency log",
    "no-proof": "no inclusion proof",
}
CASES = [
    *((fault, {"rekor": rekor}, words) for rekor in (1, 2) for fault, words in INVALID.items()),
    *((fault, {}, words) for fault, words in UNCHECKABLE.items()),
    ("forged-promise", {}, "signed entry timestamp"),
    ("changed-entry-time", {}, "signed entry timestamp"),
    ("late-entry", {}, "not valid at the time of signing"),
    *(
        (fault, {"dsse": True}, INVALID[fault])
        for fault in ("other-digest", "forged-signature", "entry-of-other-file")
    ),
]


@pytest.mark.parametrize(("fault", "shape", "words"), CASES)
def test_each_broken_step_is_refused(verify, sigstore, fault, shape, words):
    error = verify(sigstore.sign(ARTIFACT, fault, **shape))
    assert error["code"] == ("untrusted" if fault in UNCHECKABLE else "integrity")
    assert words in error["message"]


@pytest.mark.parametrize("shape", [{"rekor": 2}, {"fault": "no-promise"}], ids=str)
def test_a_time_that_nobody_signed_does_not_count(verify, sigstore, shape):
    error = verify(sigstore.sign(ARTIFACT, timestamp=False, **shape))
    assert "nothing vouches for the time" in error["message"]


@pytest.mark.parametrize("retired", [False, True])
@pytest.mark.parametrize(
    ("member", "party"),
    [
        ("tlogs", "transparency log"),
        ("ctlogs", "certificate log"),
        ("certificateAuthorities", "certificate authority"),
        ("timestampAuthorities", "timestamp authority"),
    ],
)
def test_an_unknown_or_retired_party_is_uncheckable(verify, sigstore, member, party, retired):
    root = sigstore.trusted_root()
    if retired:
        for entry in root[member]:
            entry.get("publicKey", entry)["validFor"]["end"] = "2024-05-01T11:59:59.999Z"
    else:
        root[member] = SigstoreInstance().trusted_root()[member]

    error = verify(sigstore.sign(ARTIFACT, rekor=2), root)

    assert error["code"] == "untrusted"
    assert f"its {party} is not in the trusted root" in error["message"]


def test_an_unknown_party_does_not_hide_a_forgery(verify, sigstore):
    root = {**sigstore.trusted_root(), "tlogs": []}
    assert verify(sigstore.sign(ARTIFACT, "forged-sct"), root)["code"] == "integrity"


def test_the_built_in_root_knows_no_private_instance(khub, sigstore):
    (khub.cwd / "file").write_bytes(ARTIFACT)
    (khub.cwd / "file.sigstore").write_text(json.dumps(sigstore.sign(ARTIFACT)))
    done = khub("verify", "--file", "file", "--identity", WORKFLOW, "--issuer", ISSUER, status=5)
    assert "not in the trusted root" in done.err
    assert "--identity" in khub("verify", "--file", "file", "--issuer", ISSUER, status=2).err


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(value) if isinstance(value, (dict, list)) else [(node, key)]


def test_a_malformed_member_is_refused_without_a_crash(verify, sigstore):
    bundle = sigstore.sign(ARTIFACT, place=(0, 2))
    for owner, key in list(leaves(bundle)):
        right = owner[key]
        for wrong in ("", right[: len(right) // 8 * 4] + "AAAA", [1]):
            owner[key] = wrong
            # Without its promise, the entry is still timed by the timestamp.
            if (key, wrong) != ("signedEntryTimestamp", ""):
                assert "code" in verify(bundle), key
        owner[key] = right
