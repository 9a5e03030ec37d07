"""A small HTTP/1.1 server on loopback that can be slow or misbehave on purpose.

It runs on one asyncio thread, so hundreds of delayed requests cost almost nothing. Python's own
`http.server` needs a thread for each, and would be what a benchmark measures.
"""

import asyncio
import json
import socket
import struct
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from support.loopback import LoopbackServers

CHUNK = 1 << 20


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # Names are in lower case.
    body: bytes
    origin: str
    connection: int
    arrived: float = field(default_factory=time.monotonic)
    route: str = ""
    file: str = ""  # The repository path whose bytes were asked for.
    status: int = 0
    sent: int = 0  # Bytes of the answer's body.

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def token(self):
        return self.headers.get("authorization", "").removeprefix("Bearer ") or None

    def json(self):
        return json.loads(self.body or b"{}")


@dataclass
class Response:
    status: int = 200
    body: bytes | Path = b""
    headers: dict = field(default_factory=dict)
    span: tuple | None = None  # The offset and length to send, if not all of the body.
    cut: str | None = None  # "reset" or "stall", after half of the body.
    extra: bytes = b""  # Sent beyond the announced length.
    announce: bool = True  # Without a length, the connection's end is the body's.
    silence: str | None = None  # "reset" or "stall", in place of the answer.

    @staticmethod
    def of_json(value, status=200, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        return Response(status, json.dumps(value).encode(), headers)


class HttpServer(LoopbackServers):
    """Calls `handler(request)` for a `Response`. Each `listen()` adds an origin."""

    def __init__(self, handler):
        super().__init__()
        self.handler = handler
        self.delay = 0.0  # Seconds added to each request.
        self.gate = None  # An `async` function of each request, which its answer waits for.
        self.rate = None  # Bytes a second for each connection.
        self.connections = 0
        self.in_flight = 0
        self.most_in_flight = 0

    def listen(self, host="127.0.0.1", tls=None):
        """Returns the origin. `host` is only the name by which 127.0.0.1 is called."""
        site = f"{'https' if tls else 'http'}://{host}"

        def serve(reader, writer, port):
            return self._serve(reader, writer, f"{site}:{port}")

        return f"{site}:{self._listen(serve, ssl=tls, limit=CHUNK)}"

    async def _serve(self, reader, writer, origin):
        self.connections += 1
        connection = self.connections
        try:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while await self._answer(
                await _read(reader, writer, origin, connection), reader, writer
            ):
                pass
            writer.close()
            await writer.wait_closed()
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            writer.transport.abort()

    async def _answer(self, request, reader, writer):
        """Returns whether the connection stays open."""
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            response = self.handler(request)
            if self.gate:
                await self.gate(request)
            if self.delay:
                await asyncio.sleep(self.delay)
        finally:
            self.in_flight -= 1
        if response.silence:
            return await _break(response.silence, reader, writer)

        body = response.body
        size = body.stat().st_size if isinstance(body, Path) else len(body)
        offset, length = response.span or (0, size)
        headers = {"Content-Length": length} if response.announce else {"Connection": "close"}
        lines = "".join(f"{k}: {v}\r\n" for k, v in {**headers, **response.headers}.items())
        head = f"HTTP/1.1 {response.status} Status\r\n{lines}\r\n".encode()
        request.status = response.status
        if request.method == "HEAD":
            length = 0
        elif response.cut:
            length //= 2
        await self._send(request, writer, head, body, offset, length)
        if response.cut:
            return await _break(response.cut, reader, writer)
        if response.extra:
            writer.write(response.extra)
        return response.announce and request.headers.get("connection") != "close"

    async def _send(self, request, writer, head, body, offset, length):
        if not isinstance(body, Path) and length <= CHUNK // 16 and not self.rate:
            request.sent = length
            writer.write(head + body[offset : offset + length])
            return await writer.drain()
        writer.write(head)
        step = max(1, min(CHUNK, int(self.rate) // 50)) if self.rate else 8 * CHUNK
        started = time.monotonic()
        while request.sent < length:
            if writer.is_closing():
                raise ConnectionResetError
            start, count = offset + request.sent, min(step, length - request.sent)
            request.sent += count
            if self.rate:
                await asyncio.sleep(started + request.sent / self.rate - time.monotonic())
            if isinstance(body, Path) and not writer.is_closing():
                with body.open("rb") as file:
                    await self._loop.sendfile(writer.transport, file, start, count)
            elif not writer.is_closing():
                writer.write(memoryview(body)[start : start + count])
            await writer.drain()


async def _read(reader, writer, origin, connection):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")[:-4].split("\r\n")
    method, target, _ = first.split(" ")
    if target.startswith("http://"):  # As a proxy gets it.
        target = "/" + target.split("/", 3)[3]
    headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
    if headers.get("expect") == "100-continue":
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("transfer-encoding") == "chunked":
        parts = []
        while size := int(await reader.readline() or b"0", 16):
            parts.append((await reader.readexactly(size + 2))[:-2])
        await reader.readline()
        body = b"".join(parts)
    else:
        body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Request(method, target, headers, body, origin, connection)


async def _break(how, reader, writer):
    if how == "stall":
        await reader.read()
    else:
        # A reset discards what the client has not read yet, so give it a moment.
        await asyncio.sleep(0.05)
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    raise ConnectionResetError
