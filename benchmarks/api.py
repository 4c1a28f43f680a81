"""An HTTP API on loopback that answers as a test or benchmark tells it to, and logs each call."""

import json
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass
class Call:
    at: float
    method: str
    path: str
    headers: Message
    body: bytes
    handler: BaseHTTPRequestHandler
    status: int | None = None
    answered_at: float | None = None
    unread_s: float = 0.0
    """How long the request lay in its socket before `at`, while this process was busy."""

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def key(self) -> str | None:
        return self.headers["Idempotency-Key"]


Respond = Callable[[Call], tuple[Any, ...] | None]


def _unread_s(connection: socket.socket) -> float:
    """At least how long ago the last bytes arrived. Only Linux tells, to a tick of 10 ms."""
    if sys.platform != "linux":
        return 0.0
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
    [last_data_recv_ms] = struct.unpack_from("I", info, 52)
    return max(0.0, float(last_data_recv_ms) / 1000 - 0.02)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request: object, client_address: object) -> None:
        """Callers get killed in these tests."""


class Api:
    """Set `respond` to a function of a Call that returns (status, body) or (status, body, headers).

    It returns None to cut the connection, perhaps after writing to `call.handler.wfile` itself.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._connections: set[socket.socket] = set()
        self.respond: Respond = lambda call: (200, {"echo": call.body.decode()})

    def __enter__(self) -> Self:
        api = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                api._connections.add(self.connection)
                try:
                    super().handle()
                finally:
                    api._connections.discard(self.connection)

            def do_POST(self) -> None:
                api._answer(self)

            do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

            def log_message(self, *_: Any, **__: Any) -> None:
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        # A pooled connection would reach this API when a later test's gets the same port.
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def accepted(self) -> list[Call]:
        return [call for call in self.calls if call.status and call.status < 300]

    @property
    def rejected(self) -> list[Call]:
        return [call for call in self.calls if call.status == 429]

    def _answer(self, handler: BaseHTTPRequestHandler) -> None:
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        unread_s = _unread_s(handler.connection)
        call = Call(time.time(), handler.command, handler.path, handler.headers, body, handler)
        call.unread_s = unread_s
        self.calls.append(call)
        try:
            self._write_answer(call, handler)
        finally:
            call.answered_at = time.time()

    def _write_answer(self, call: Call, handler: BaseHTTPRequestHandler) -> None:
        if (answer := self.respond(call)) is None:
            handler.close_connection = True
            return
        status, body, *more = answer
        call.status, headers = status, more[0] if more else {}
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        handler.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body)


def sliding_window(limit: int, seconds: float) -> Callable[[Call], tuple[int, object]]:
    """A silent limiter, and the strictest of its size."""
    accepted: list[float] = []
    lock = threading.Lock()

    def respond(call: Call) -> tuple[int, object]:
        with lock:
            if sum(at > call.at - seconds for at in accepted) >= limit:
                return 429, {}
            accepted.append(call.at)
        return 200, {}

    return respond
