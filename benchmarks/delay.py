"""A TCP proxy on loopback that adds a fixed time to each round trip, as distance does."""

import asyncio
import selectors
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast
from urllib.parse import urlsplit

from benchmarks.harness import free_port, server


@contextmanager
def delayed(url: str, round_trip_ms: float) -> Iterator[str]:
    """Yields `url` with the port of a proxy that adds the delay, or `url` itself for no delay.

    The proxy has its own process, so that the caller's threads cannot hold it up.
    """
    if not round_trip_ms:
        yield url
        return
    port, far_port = free_port(), urlsplit(url).port
    command = [sys.executable, "-m", "benchmarks.delay", port, far_port, round_trip_ms]
    with server(command, port):
        yield url.replace(f":{far_port}", f":{port}", 1)


class _End(asyncio.Protocol):
    """One of a connection's two sockets. What it receives, the other sends `one_way_s` later."""

    def __init__(self, one_way_s: float, other: asyncio.Transport) -> None:
        self._later = partial(asyncio.get_running_loop().call_later, one_way_s)
        self._other = other

    def data_received(self, data: bytes) -> None:
        self._later(self._other.write, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._later(self._other.close)


class _Arrival(asyncio.Protocol):
    """A client's connection, until the server has accepted or refused the proxy's."""

    def __init__(self, far_port: int, one_way_s: float) -> None:
        self._far_port = far_port
        self._one_way_s = one_way_s

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        near = cast(asyncio.Transport, transport)
        near.pause_reading()
        self._joining = asyncio.create_task(self._join(near))

    async def _join(self, near: asyncio.Transport) -> None:
        try:
            far, _ = await asyncio.get_running_loop().create_connection(
                partial(_End, self._one_way_s, near), "127.0.0.1", self._far_port
            )
        except OSError:
            near.close()
            return
        near.set_protocol(_End(self._one_way_s, far))
        near.resume_reading()


def _serve(port: int, far_port: int, round_trip_ms: float) -> None:
    # The default selector, epoll, rounds each wait up to a whole millisecond.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    arrival = partial(_Arrival, far_port, round_trip_ms / 2000)
    loop.run_until_complete(loop.create_server(arrival, "127.0.0.1", port))
    loop.run_forever()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
