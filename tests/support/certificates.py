"""A private certificate authority for servers on loopback."""

import ssl
import subprocess
from pathlib import Path


class LoopbackCertificate:
    """Self-signed, so `path` is also the authority that clients must trust."""

    def __init__(self, folder):
        self.path = Path(folder) / "loopback.pem"
        self.key = Path(folder) / "loopback.key"
        options = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
        )
        command = ["openssl", *options.split(), "-keyout", self.key, "-out", self.path]
        subprocess.run(command, check=True, capture_output=True)

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        return context
