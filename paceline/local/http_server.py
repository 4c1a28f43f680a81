"""The HTTP server of `serve` and of a local part: waitress, with four things that it lacks.

It finishes its requests before it stops, drops idle connections to make room for new ones, keeps a
connection open after a 204, and lets the application answer a request that is too large without
reading its body.
"""

import logging
import select
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Final

from flask import Flask
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.server import TcpWSGIServer
from waitress.task import WSGITask
from waitress.utilities import RequestEntityTooLarge

from paceline.base import open_files

_THREADS: Final = 48
_MOST_CONNECTIONS: Final = 1000
"""Each pass of the server's loop looks at every connection, so more would slow each request."""
_QUIET_S: Final = 1.0
"""A connection that has sent nothing for this long is not about to."""


class _Task(WSGITask):
    def set_close_on_finish(self) -> None:
        """waitress closes after any reply with no Content-Length, even one that cannot have a body.

        Each message that is pushed to the function would then cost a new connection.
        """
        request: Any = self.request
        asked_to = self.version != "1.1" or request.headers.get("CONNECTION", "").lower() == "close"
        if self.has_body or asked_to:
            super().set_close_on_finish()


class _Channel(HTTPChannel):
    task_class = _Task

    def is_idle(self, now: float) -> bool:
        """Whether it has no request to receive, serve or answer. A new one gets time to send."""
        just_opened = self.last_activity == self.creation_time > now - _QUIET_S
        return not (self.request or self.requests or self.total_outbufs_len or just_opened)

    def send_continue(self) -> None:
        """Does not ask for the body of a request that is already refused, as waitress would."""
        if not (self.request and self.request.error):
            super().send_continue()

    def service(self) -> None:
        request: Any = self.requests[0]
        if isinstance(request.error, RequestEntityTooLarge):
            # Flask refuses it by this length alone, in the application's own words.
            length = max(request.content_length, request.body_bytes_received)
            request.headers.update(CONTENT_LENGTH=str(length), CONNECTION="close")
            request.error = None
        super().service()


class HttpServer(TcpWSGIServer):
    """Serves from the moment it is created.

    One thread runs the loop that accepts, reads and writes, and only that thread closes
    connections. A pool of threads runs the application. Any thread may call `drain` and `finish`.
    """

    channel_class = _Channel
    active_channels: Any
    _map: dict[int, object]

    def __init__(self, app: Flask, bound: socket.socket, long_polls: int = 0) -> None:
        """`long_polls` is how many requests may be waiting at once, each of which has a thread."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Bursts are expected.
        settings = Adjustments(
            threads=_THREADS + long_polls,
            channel_request_lookahead=1 if long_polls else 0,  # Notices a client that has gone.
            connection_limit=min(_MOST_CONNECTIONS, open_files.most_connections()),
            asyncore_use_poll=True,
            ident="paceline",
        )
        if most_bytes := app.config["MAX_CONTENT_LENGTH"]:
            settings.max_request_body_size = most_bytes + 1
        self._draining = self._refusing = False
        address = bound.family, bound.type, bound.proto, bound.getsockname()
        super().__init__(app, _sock=bound, adj=settings, sockinfo=address, bind_socket=False)
        threading.Thread(target=self.run, daemon=True).start()

    def drain(self) -> None:
        """Accepts no more connections, and closes each open one as soon as it is idle.

        A successor may share the socket, and a connection left open would still bring work here.
        """
        self._draining = True
        self.pull_trigger()

    def refuse(self) -> None:
        """Drains, and stops listening, so that a proxy turns to another server at once."""
        self._refusing = True
        self.drain()

    def finish(self, wait_s: float, endless: Collection[str] = ()) -> None:
        """Drains, and waits for the requests in flight, except those for the `endless` paths."""
        self.drain()
        deadline = time.monotonic() + wait_s
        while time.monotonic() < deadline and not all(
            any(request.path in endless for request in connection.requests[:1])
            for connection in list(self.active_channels.values())
        ):
            time.sleep(0.01)

    def readable(self) -> bool:
        """Called before each pass of the loop, to ask whether to accept a connection."""
        if self._refusing:
            self._refusing = False
            self._stop_listening()
        now, connections = time.time(), self.active_channels.values()
        if self._draining:
            for connection in connections:
                if connection.is_idle(now):
                    connection.will_close = True
            return False
        if len(self._map) >= self.adj.connection_limit:
            for connection in connections:
                if not connection.requests and connection.last_activity < now - _QUIET_S:
                    connection.will_close = True
        return super().readable()

    def _stop_listening(self) -> None:
        """First accepts the connections that wait, since their requests may have been sent."""
        listener: Any = self.socket
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        for _ in range(self.adj.backlog):
            if not waiting.poll(0):
                break
            self.handle_accept()
        with suppress(OSError):  # Only Linux can. Elsewhere it listens until the process ends.
            listener.shutdown(socket.SHUT_RD)
