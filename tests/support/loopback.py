"""Listeners on loopback that share one asyncio thread."""

import asyncio
import socket
import threading


class LoopbackServers:
    def __init__(self):
        self._servers = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _listen(self, serve, **options):
        """Returns the port. Each connection runs `serve(reader, writer, port)`."""
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        port = listener.getsockname()[1]
        start = asyncio.start_server(
            lambda *ends: serve(*ends, port), sock=listener, backlog=4096, **options
        )
        self._servers.append(asyncio.run_coroutine_threadsafe(start, self._loop).result())
        return port

    def close(self):
        if self._loop.is_closed():
            return
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _shut_down(self):
        for server in self._servers:
            server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.sleep(0)
