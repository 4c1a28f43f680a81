"""The parent's handle on one child process. `serve` is the other side."""

import json
import os
import select
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Final, Literal

from paceline.base.errors import ConfigError

_START_TIMEOUT_S: Final = 60


class Part:
    def __init__(self, name: str, descriptors: Sequence[int] = (), log: IO[Any] | None = None):
        self.name = name
        self._descriptors = descriptors
        self._log = log
        self.spawn()

    def spawn(self) -> None:
        # -P keeps the user's folder off the import path, where a file could shadow a library.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "paceline.local.serve", self.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=self._descriptors,
            env={**os.environ, "NO_GCE_CHECK": "True", "GRPC_VERBOSITY": "NONE"},
            bufsize=0,
        )

    def order(self, orders: dict[str, Any] | Literal["drain"]) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(orders).encode() + b"\n")

    def answer(self) -> str:
        """Waits for its next line of output. Empty if it did not start."""
        out = self.process.stdout
        assert out is not None
        answered = select.select([out], [], [], _START_TIMEOUT_S)[0]
        return out.readline().decode().strip() if answered else ""

    def drain(self) -> int:
        """Has it take no more work and exit after its calls. Returns how many are in flight."""
        self.order("drain")
        answer = self.answer()  # Anything else, if it is dead or was still starting.
        return int(answer) if answer.isdecimal() else 0

    def wait(self, wait_s: float | None = None) -> bool:
        """Waits for it to exit, and says whether it has."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(wait_s)
        return not self.alive

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def stop(self, wait_s: float = 0.0) -> None:
        assert self.process.stdin is not None and self.process.stdout is not None
        try:
            self.process.stdin.close()
            self.wait(wait_s)
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()


def bind(port: int, host: str = "127.0.0.1") -> socket.socket:
    """Reserves a port. Its server starts listening when it is ready."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if port:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise ConfigError(f"cannot use port {port} of {host}: {error.strerror}") from None
    return bound
