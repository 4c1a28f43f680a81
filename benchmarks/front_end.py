"""What stands before an instance on Cloud Run or App Engine, as an HTTP proxy on loopback."""

import asyncio
import re
import socket
import threading
from contextlib import closing, suppress
from functools import cached_property
from typing import Final, Self

QUEUE_S: Final = 10.0
MOST_RESPONSE_BYTES: Final = 32_000_000
_LENGTH: Final = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_KEEP_ALIVE: Final = re.compile(rb"\r\nconnection:[^\r]*", re.IGNORECASE)


class FrontEnd:
    """Passes `concurrency` requests at a time to a port, in the order that they came.

    One that has waited `queue_s` gets a 429. A response over 32 MB becomes an empty 500.
    """

    def __init__(self, port: int, concurrency: int = 1) -> None:
        """`concurrency` may be changed until the first request comes."""
        self._port = port
        self.concurrency = concurrency
        self.queue_s = QUEUE_S
        self._stopped = asyncio.Event()
        self.refused = self.oversized = 0
        self.longest_wait_s = 0.0

    def __enter__(self) -> Self:
        listening = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=(listening,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.concurrency)

    def _run(self, listening: socket.socket) -> None:
        async def serve() -> None:
            with closing(await asyncio.start_server(self._serve, sock=listening, backlog=4096)):
                await self._stopped.wait()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            head = _KEEP_ALIVE.sub(b"", head[:-2]) + b"Connection: close\r\n\r\n"
            writer.write(await self._answer(head + body))
            await writer.drain()

    async def _answer(self, request: bytes) -> bytes:
        came_at = self._loop.time()
        try:
            async with asyncio.timeout(self.queue_s):
                await self._slots.acquire()
        except TimeoutError:
            self.refused += 1
            return _empty(429)
        finally:
            self.longest_wait_s = max(self.longest_wait_s, self._loop.time() - came_at)
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            with closing(writer):
                writer.write(request)
                response = await reader.read()
        except OSError:
            return _empty(503)
        finally:
            self._slots.release()
        if len(response) > MOST_RESPONSE_BYTES:
            self.oversized += 1
            return _empty(500)
        return response or _empty(503)


def _empty(status: int) -> bytes:
    return b"HTTP/1.1 %d Error\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status
