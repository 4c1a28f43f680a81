"""Runs a program so that nothing it starts outlives the call, or this process."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Final, NamedTuple

KEPT_BYTES: Final = 100_000
_TERM_GRACE_S: Final = 1.0
_DRAIN_S: Final = 0.5
_POLL_S: Final = 0.05
# Leads the process group, and kills it when its input closes: when we die, even by kill -9.
_GUARD: Final = ("/bin/sh", "-c", "trap '' TERM HUP INT; read _; kill -KILL 0")


class Tail:
    """The last KEPT_BYTES of a stream, and whether there was more."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.cut = False

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        self.cut |= len(self.data) > KEPT_BYTES
        del self.data[:-KEPT_BYTES]


class Exit(NamedTuple):
    code: int
    """Negative for a signal."""
    interrupted: bool
    stdout: Tail
    stderr: Tail


def run(arguments: list[str], should_stop: Callable[[], bool], **options: Any) -> Exit:
    """Runs a program until it exits or `should_stop`, then kills its whole process group.

    `options` are Popen's. Raises OSError if the program cannot be started.
    """
    with (
        subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0, env={}) as guard,
        subprocess.Popen(arguments, process_group=guard.pid, **options) as child,
        selectors.DefaultSelector() as pipes,
    ):
        stdout, stderr = _watch(pipes, child.stdout), _watch(pipes, child.stderr)

        def follow(until: Callable[[], bool]) -> None:
            while child.poll() is None and not until():
                if pipes.get_map():
                    _read(pipes, _POLL_S)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(_POLL_S)

        try:
            follow(should_stop)
            if interrupted := child.poll() is None:
                _signal(guard.pid, signal.SIGTERM)
                follow(_after(_TERM_GRACE_S))
        finally:
            _signal(guard.pid, signal.SIGKILL)
            child.kill()  # In case it has left the group.
        drained = _after(_DRAIN_S)
        while _read(pipes, 0) and not drained():
            pass
        return Exit(child.wait(), interrupted, stdout, stderr)


def _watch(pipes: selectors.BaseSelector, pipe: IO[Any] | None) -> Tail:
    tail = Tail()
    if pipe:
        pipes.register(pipe, selectors.EVENT_READ, tail)
    return tail


def _read(pipes: selectors.BaseSelector, wait_s: float) -> bool:
    ready = pipes.select(wait_s)
    for key, _ in ready:
        if chunk := os.read(key.fd, 1 << 16):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _after(seconds: float) -> Callable[[], bool]:
    at = time.monotonic() + seconds
    return lambda: time.monotonic() >= at
