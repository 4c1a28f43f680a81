"""An API whose behaviour a test writes, and whose log is the judge."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """Callers get killed in these tests."""


class Api:
    """Set `respond` to a function of a Call that returns (status, body) or (status, body, headers).

    It returns None to cut the connection, perhaps after writing to `call.handler.wfile` itself.
    """

    def __init__(self):
        self.calls = []
        self._connections = set()
        self.respond = lambda call: (200, {"echo": call.body.decode()})

    def __enter__(self):
        api = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                api._connections.add(self.connection)
                try:
                    super().handle()
                finally:
                    api._connections.discard(self.connection)

            def do_POST(self):
                api._answer(self)

            do_GET = do_PUT = do_PATCH = do_DELETE = do_POST  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        # A pooled connection would reach this API when a later test's gets the same port.
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def accepted(self):
        return [call for call in self.calls if call.status and call.status < 300]

    @property
    def rejected(self):
        return [call for call in self.calls if call.status == 429]

    def _answer(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        call = Call(time.time(), handler.command, handler.path, handler.headers, body, handler)
        self.calls.append(call)
        try:
            self._write_answer(call, handler)
        finally:
            call.answered_at = time.time()

    def _write_answer(self, call, handler):
        if (answer := self.respond(call)) is None:
            handler.close_connection = True
            return
        call.status, body, headers = (*answer, {})[:3]
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        handler.send_response(call.status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body)


def sliding_window(limit, seconds):
    """A silent limiter, and the strictest of its size."""
    accepted, lock = [], threading.Lock()

    def respond(call):
        with lock:
            if sum(at > call.at - seconds for at in accepted) >= limit:
                return 429, {}
            accepted.append(call.at)
        return 200, {}

    return respond
