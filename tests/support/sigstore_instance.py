"""A private Sigstore instance, which makes bundles that are right or wrong in one chosen way."""

import json

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from support import sigstore_parties as parties
from support.sigstore_parties import b64, new_key, sha256

ISSUER = "https://token.actions.githubusercontent.com"
REPOSITORY = "https://git.example.com/acme/kernels"
WORKFLOW = f"{REPOSITORY}/.github/workflows/release.yaml@refs/heads/main"
IN_TOTO = "application/vnd.in-toto+json"


def _log_body(rekor, digest, signature, certificate, is_dsse):
    if rekor == 2:
        verifier = {"x509Certificate": {"rawBytes": b64(certificate.public_bytes(Encoding.DER))}}
        record = {
            "data": {"algorithm": "SHA2_256", "digest": b64(digest)},
            "signature": {"content": b64(signature), "verifier": verifier},
        }
        return {"kind": "hashedrekord", "apiVersion": "0.0.2", "spec": {"hashedRekordV002": record}}
    pem = b64(certificate.public_bytes(Encoding.PEM))
    hashed = {"algorithm": "sha256", "value": digest.hex()}
    if is_dsse:
        spec = {
            "payloadHash": hashed,
            "signatures": [{"signature": b64(signature), "verifier": pem}],
        }
        return {"kind": "dsse", "apiVersion": "0.0.1", "spec": spec}
    spec = {
        "data": {"hash": hashed},
        "signature": {"content": b64(signature), "publicKey": {"content": pem}},
    }
    return {"kind": "hashedrekord", "apiVersion": "0.0.1", "spec": spec}


def _sign_content(artifact, key, rekor, dsse, fault):
    """Returns the bundle's member, the signature, and the bytes whose hash the log records."""
    key = new_key() if fault == "forged-signature" else key
    digest = sha256(b"other" if fault == "other-digest" else artifact)
    if not dsse:
        signature = parties.sign(key, artifact)
        stated = {"algorithm": "SHA2_256", "digest": b64(digest)}
        member = {"messageSignature": {"messageDigest": stated, "signature": b64(signature)}}
        return member, signature, artifact
    payload = json.dumps({"subject": [{"digest": {"sha256": digest.hex()}}]}).encode()
    signed = b"DSSEv1 %d %s %d %s" % (len(IN_TOTO), IN_TOTO.encode(), len(payload), payload)
    signature = parties.sign(key, signed)
    envelope = {
        "payload": b64(payload),
        "payloadType": IN_TOTO,
        "signatures": [{"sig": b64(signature)}],
    }
    return {"dsseEnvelope": envelope}, signature, signed if rekor == 2 else payload


class SigstoreInstance:
    def __init__(self):
        self.authority = parties.CertificateAuthority()
        self.timestamps = parties.TimestampAuthority()
        self.certificate_log = parties.CertificateLog()
        self.logs = {1: parties.RekorV1(), 2: parties.RekorV2()}

    def trusted_root(self):
        return {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": [log.describe() for log in self.logs.values()],
            "ctlogs": [self.certificate_log.describe()],
            "certificateAuthorities": [self.authority.describe()],
            "timestampAuthorities": [self.timestamps.describe()],
        }

    def sign(
        self,
        artifact,
        fault=None,
        *,
        repository=REPOSITORY,
        workflow=WORKFLOW,
        email=None,
        rekor=1,
        dsse=False,
        timestamp=True,
        key=None,
        place=(5, 13),
    ):
        """A bundle, as a dict: by default a CI job's, in the shape that cosign 3 makes."""
        key = key or new_key()
        claims = {1: "https://other.example.com" if fault == "two-issuers" else ISSUER, 8: ISSUER}
        if not email:
            claims |= {9: workflow, 12: repository}

        def certify():
            return self.authority.issue(key, email or workflow, claims, self.certificate_log, fault)

        certificate = certify()
        content, signature, logged = _sign_content(artifact, key, rekor, dsse, fault)
        body = _log_body(
            rekor,
            sha256(b"other" if fault == "entry-of-other-file" else logged),
            parties.sign(key, artifact) if fault == "entry-of-other-signature" else signature,
            certify() if fault == "entry-of-other-certificate" else certificate,
            dsse,
        )
        material = {"certificate": {"rawBytes": b64(certificate.public_bytes(Encoding.DER))}}
        if fault != "no-entry":
            material["tlogEntries"] = [self.logs[rekor].record(body, place, fault)]
        if fault == "mislabelled-entry":
            material["tlogEntries"][0]["kindVersion"]["kind"] = "dsse"
        if timestamp:
            stamp = {"signedTimestamp": b64(self.timestamps.stamp(signature, fault))}
            material["timestampVerificationData"] = {"rfc3161Timestamps": [stamp]}
        return {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": material,
            **content,
        }


@pytest.fixture(scope="session")
def sigstore():
    return SigstoreInstance()
