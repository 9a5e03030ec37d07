"""nginx with TLS and HTTP/2 in front of a plain hub."""

import contextlib
import shutil
import socket
import subprocess
from pathlib import Path

from support.certificates import LoopbackCertificate
from support.waiting import wait_until

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    log_format brief '$server_protocol $connection';
    access_log access.log brief;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    keepalive_requests 100000;
    upstream hub {{ server {upstream}; keepalive 128; }}
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate {certificate.path}; ssl_certificate_key {certificate.key};
        location / {{
            proxy_pass http://hub; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;
        }}
    }}
}}
"""


class Http2Front:
    """While it is entered, `hub.url` is nginx's. Clients must trust `authority`."""

    def __init__(self, hub, folder):
        self._hub, self._folder, self._inner_url = hub, Path(folder), hub.url
        self._folder.mkdir(parents=True)
        self._certificate = LoopbackCertificate(folder)
        self.authority = self._certificate.path

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        upstream = self._inner_url.removeprefix("http://")
        text = CONFIG.format(upstream=upstream, port=port, certificate=self._certificate)
        (self._folder / "nginx.conf").write_text(text)
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        command = [program, "-e", "stderr", "-p", self._folder, "-c", "nginx.conf"]
        self._process = subprocess.Popen(command)
        wait_until(lambda: self._process.poll() is not None or _accepts(port))
        assert self._process.poll() is None, "nginx did not start"
        self._hub.url = f"https://127.0.0.1:{port}"
        return self

    def __exit__(self, *exception):
        self._hub.url = self._inner_url
        self._process.terminate()
        self._process.wait()

    def requests(self):
        """The protocol and the connection's number of each request so far."""
        return [tuple(line.split()) for line in (self._folder / "access.log").open()]


def _accepts(port):
    with contextlib.suppress(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port)).close()
        return True
    return False
