"""The parties of a Sigstore instance: a certificate authority, logs and a timestamp authority.

Each takes the name of a fault, and then does that one thing wrong and all else right.
"""

import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from support import der

# Long past, so that a check against the clock would fail.
SIGNED_AT = datetime(2024, 5, 1, 12, 0, tzinfo=UTC)
LEAF_LIFE = timedelta(minutes=10)
SHA256 = der.sequence(der.object_id("2.16.840.1.101.3.4.2.1"))
TST_INFO = der.object_id("1.2.840.113549.1.9.16.1.4")


def b64(data):
    return base64.b64encode(data).decode()


def sha256(data):
    return hashlib.sha256(data).digest()


def new_key(curve=None):
    return ec.generate_private_key(curve or ec.SECP256R1())


def public_der(key):
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def sign(key, message):
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign(message)
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(message, padding.PKCS1v15(), hashes.SHA256())
    return key.sign(message, ec.ECDSA(hashes.SHA256()))


def _name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _key_usage(signs):
    return x509.KeyUsage(signs, False, False, False, False, not signs, not signs, False, False)


def _draft(subject, key, issuer_name, issuer_key, start, life):
    return (
        x509.CertificateBuilder(
            issuer_name, subject, key.public_key(), x509.random_serial_number(), start, start + life
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), False
        )
    )


class Authority:
    """A root, and below it a certificate that issues others or signs timestamps."""

    def __init__(self, name, usage, issues):
        # The production authorities use this curve, which costs the most to verify.
        root_key, self.key = new_key(ec.SECP384R1()), new_key(ec.SECP384R1())
        root_name = _name(f"{name} root")
        span = (SIGNED_AT - timedelta(days=100), timedelta(days=200))

        def certify(subject, key, is_ca, *extensions):
            draft = _draft(subject, key, root_name, root_key, *span)
            for extension in [
                x509.BasicConstraints(is_ca, None),
                _key_usage(not is_ca),
                *extensions,
            ]:
                draft = draft.add_extension(extension, True)
            return draft.sign(root_key, hashes.SHA384())

        self.root = certify(root_name, root_key, True)
        self.certificate = certify(_name(name), self.key, issues, x509.ExtendedKeyUsage([usage]))

    def describe(self):
        chain = [self.certificate, self.root]
        certificates = [{"rawBytes": b64(c.public_bytes(Encoding.DER))} for c in chain]
        return {
            "certChain": {"certificates": certificates},
            "validFor": {"start": "2024-01-01T00:00:00Z"},
        }


class Log:
    def __init__(self, key=None):
        self.key = key or new_key()
        self.id = sha256(public_der(self.key))

    def describe(self):
        valid = {"start": "2024-01-01T00:00:00.000Z"}
        return {
            "logId": {"keyId": b64(self.id)},
            "publicKey": {"rawBytes": b64(public_der(self.key)), "validFor": valid},
        }

    def _key_for(self, forged):
        return type(self)().key if forged else self.key


class CertificateLog(Log):
    def timestamp_list(self, precertificate, issuer_key, fault):
        time = int(SIGNED_AT.timestamp() * 1000).to_bytes(8)
        content = precertificate.tbs_certificate_bytes
        extensions = b"\x00\x03abc"
        signed = b"\0\0" + time + b"\0\1" + sha256(public_der(issuer_key))
        signed += len(content).to_bytes(3) + content + extensions
        signature = sign(self._key_for(fault == "forged-sct"), signed)
        sct = b"\0" + self.id + time + extensions + b"\4\3" + len(signature).to_bytes(2) + signature
        return der.octets((len(sct) + 2).to_bytes(2) + len(sct).to_bytes(2) + sct)


class CertificateAuthority(Authority):
    def __init__(self):
        super().__init__("test CA", ExtendedKeyUsageOID.CODE_SIGNING, issues=True)

    def issue(self, key, name, claims, log, fault=None):
        """`claims` goes from the last arc of one of Fulcio's extensions to its text."""
        start = {
            "expired-certificate": SIGNED_AT - LEAF_LIFE - timedelta(seconds=1),
            "early-certificate": SIGNED_AT + timedelta(seconds=1),
            "last-second": SIGNED_AT - LEAF_LIFE,
        }.get(fault, SIGNED_AT)
        draft = _draft(x509.Name([]), key, self.certificate.subject, self.key, start, LEAF_LIFE)
        kind = x509.UniformResourceIdentifier if "://" in name else x509.RFC822Name
        draft = draft.add_extension(x509.SubjectAlternativeName([kind(name)]), True)
        if fault != "no-key-usage":
            draft = draft.add_extension(_key_usage(signs=True), True)
        if fault != "no-extended-usage":
            usages = ExtendedKeyUsageOID
            usage = usages.SERVER_AUTH if fault == "server-certificate" else usages.CODE_SIGNING
            draft = draft.add_extension(x509.ExtendedKeyUsage([usage]), False)

        def with_raw(draft, dotted, content):
            extension = x509.UnrecognizedExtension(x509.ObjectIdentifier(dotted), content)
            return draft.add_extension(extension, False)

        for arc, text in claims.items():
            content = text.encode() if arc < 8 else der.utf8(text)
            draft = with_raw(draft, f"1.3.6.1.4.1.57264.1.{arc}", content)
        if fault != "no-sct":
            scts = log.timestamp_list(draft.sign(self.key, hashes.SHA384()), self.key, fault)
            draft = with_raw(draft, "1.3.6.1.4.1.11129.2.4.2", scts)
        return draft.sign(new_key() if fault == "forged-certificate" else self.key, hashes.SHA384())


class TimestampAuthority(Authority):
    def __init__(self):
        super().__init__("test TSA", ExtendedKeyUsageOID.TIME_STAMPING, issues=False)

    def stamp(self, signature, fault=None):
        """A whole RFC 3161 response, with no certificate in it, as production has them."""
        imprint = sha256(b"other" if fault == "timestamp-of-other-signature" else signature)
        time = SIGNED_AT + timedelta(hours=1 if fault == "late-timestamp" else 0)
        info = der.sequence(
            der.integer(1),
            der.object_id("1.3.6.1.4.1.57264.2"),
            der.sequence(SHA256, der.octets(imprint)),
            der.integer(7),
            der.generalized_time(time),
        )
        certificate_hash = der.octets(sha256(self.certificate.public_bytes(Encoding.DER)))
        values = {
            "1.2.840.113549.1.9.3": TST_INFO,
            "1.2.840.113549.1.9.4": der.octets(sha256(info)),
            "1.2.840.113549.1.9.16.2.47": der.sequence(
                der.sequence(der.sequence(certificate_hash))
            ),
        }
        attributes = der.set_of(
            *(
                der.sequence(der.object_id(name), der.set_of(value))
                for name, value in values.items()
            )
        )
        issuer = self.certificate.issuer.public_bytes()
        signer = der.sequence(
            der.integer(1),
            der.sequence(issuer, der.integer(self.certificate.serial_number)),
            SHA256,
            b"\xa0" + attributes[1:],
            der.sequence(der.object_id("1.2.840.10045.4.3.2")),
            der.octets(sign(new_key() if fault == "forged-timestamp" else self.key, attributes)),
        )
        content = der.sequence(TST_INFO, der.tagged(0xA0, der.octets(info)))
        signed = der.sequence(der.integer(3), der.set_of(SHA256), content, der.set_of(signer))
        token = der.sequence(der.object_id("1.2.840.113549.1.7.2"), der.tagged(0xA0, signed))
        if fault == "refused-timestamp":
            return der.sequence(der.sequence(der.integer(2)))
        return der.sequence(der.sequence(der.integer(0)), token)


def _split(leaves):
    return 1 << ((len(leaves) - 1).bit_length() - 1)


def _tree_hash(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0])
    middle = _split(leaves)
    return sha256(b"\1" + _tree_hash(leaves[:middle]) + _tree_hash(leaves[middle:]))


def _audit_path(index, leaves):
    if len(leaves) == 1:
        return []
    middle = _split(leaves)
    if index < middle:
        return [*_audit_path(index, leaves[:middle]), _tree_hash(leaves[middle:])]
    return [*_audit_path(index - middle, leaves[middle:]), _tree_hash(leaves[:middle])]


class RekorV2(Log):
    def __init__(self, key=None):
        super().__init__(key or ed25519.Ed25519PrivateKey.generate())

    def _checkpoint(self, size, root, fault):
        size += fault == "checkpoint-of-other-size"
        root = sha256(root) if fault == "checkpoint-of-other-root" else root
        note = f"log.test\n{size}\n{b64(root)}\n"
        signature = sign(self._key_for(fault == "forged-checkpoint"), note.encode())
        lines = [f"— witness.test {b64(b'wxyz' + bytes(64))}\n"]
        if fault != "only-witnessed-checkpoint":
            lines.append(f"— log.test {b64(self.id[:4] + signature)}\n")
        return note + "\n" + "".join(lines)

    def record(self, body, place, fault=None):
        """`place` is the entry's index and the tree's size."""
        index, size = place
        text = json.dumps(body, separators=(",", ":"), sort_keys=True).encode()
        leaves = [text if i == index else b"entry %d" % i for i in range(size)]
        path, root = _audit_path(index, leaves), _tree_hash(leaves)
        path = {
            "wrong-proof": [sha256(b"other"), *path[1:]],
            "short-proof": path[:-1],
            "long-proof": [*path, root],
        }.get(fault, path)
        proof = {
            "logIndex": str(
                {"wrong-index": index + 1, "index-beyond-tree": size}.get(fault, index)
            ),
            "treeSize": str(size),
            "rootHash": b64(root),
            "hashes": [b64(node) for node in path],
            "checkpoint": {"envelope": self._checkpoint(size, root, fault)},
        }
        return {
            "logIndex": str(index + 1000),
            "logId": {"keyId": b64(self.id)},
            "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
            "canonicalizedBody": b64(text),
            **({} if fault == "no-proof" else {"inclusionProof": proof}),
        }


class RekorV1(RekorV2):
    """It also promises the time of each entry."""

    def __init__(self):
        super().__init__(new_key())

    def record(self, body, place, fault=None):
        entry = super().record(body, place, fault)
        time = int(SIGNED_AT.timestamp()) + (3600 if fault == "late-entry" else 0)
        promised = {
            "body": entry["canonicalizedBody"],
            "integratedTime": time,
            "logID": self.id.hex(),
            "logIndex": int(entry["logIndex"]),
        }
        text = json.dumps(promised, separators=(",", ":")).encode()
        entry["integratedTime"] = str(time + (fault == "changed-entry-time"))
        if fault != "no-promise":
            signature = sign(self._key_for(fault == "forged-promise"), text)
            entry["inclusionPromise"] = {"signedEntryTimestamp": b64(signature)}
        return entry
