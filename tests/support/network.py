"""A stretch of network on loopback: all its connections share one rate, and bytes take time."""

import asyncio
import contextlib
import socket
import time
from urllib.parse import urlsplit

import pytest

from support.loopback import LoopbackServers

STEP = 64 << 10


class Network(LoopbackServers):
    """`route(url)` gives the address by which a server is reached over this network."""

    def __init__(self, rate=None, round_trip=0.0):
        super().__init__()
        self.rate = rate  # Bytes a second in each direction, or None.
        self.round_trip = round_trip
        self.carried = {"up": 0, "down": 0}
        self.fails_after = None  # Once this many bytes have come down, every connection breaks.
        self._free_at = {"up": 0.0, "down": 0.0}

    def route(self, url):
        target = urlsplit(url).port
        port = self._listen(lambda reader, writer, _: self._join(target, reader, writer))
        return f"http://127.0.0.1:{port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    async def _join(self, port, from_client, to_client):
        with contextlib.ExitStack() as ends, contextlib.suppress(OSError, asyncio.CancelledError):
            ends.callback(to_client.close)
            to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.sleep(self.round_trip)  # TCP's handshake.
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            ends.callback(to_server.close)
            ways = [
                asyncio.create_task(self._carry("up", from_client, to_server)),
                asyncio.create_task(self._carry("down", from_server, to_client)),
            ]
            for way in ways:
                ends.callback(way.cancel)
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)

    async def _carry(self, direction, reader, writer):
        def deliver(data):
            if not writer.is_closing():
                writer.write(data)

        with contextlib.suppress(OSError):
            while data := await reader.read(STEP):
                if self.fails_after is not None and self.carried["down"] >= self.fails_after:
                    break
                self.carried[direction] += len(data)
                sent_at = time.monotonic()
                if self.rate:
                    sent_at = max(sent_at, self._free_at[direction]) + len(data) / self.rate
                    self._free_at[direction] = sent_at
                if self.rate or self.round_trip:
                    self._loop.call_at(sent_at + self.round_trip / 2, deliver, data)
                else:
                    deliver(data)
                # Reading a little ahead keeps the line busy although timers are coarse.
                await asyncio.sleep(sent_at - time.monotonic() - 0.01)
                await writer.drain()
        await asyncio.sleep(max(self._free_at[direction] - time.monotonic(), 0) + self.round_trip)


@pytest.fixture
def network():
    with Network() as made:
        yield made
