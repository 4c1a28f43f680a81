"""Refuses the network connections of Python code while a sandbox is open."""

import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Final

_SENDS: Final = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS: Final = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_NEEDS_NO_LOOKUP: Final = re.compile(r"localhost|[0-9.]*|[0-9a-f]*:[0-9a-f:.]*")
_open: list[set[str]] = []
"""The hosts that each open sandbox allows."""


@contextmanager
def blocked() -> Iterator[set[str]]:
    """Yields the allowed hosts, for `allow` to add to. Unix sockets stay open."""
    _install()
    _open.append(set())
    try:
        yield _open[-1]
    finally:
        _open.pop()


def allow(allowed: set[str], host: str) -> None:
    allowed.add(host)
    allowed.update(str(found[4][0]) for found in socket.getaddrinfo(host, None))


@cache
def _install() -> None:
    sys.addaudithook(_check)  # Unlike a patch, it also sees code that took the functions earlier.


def _check(event: str, args: tuple[Any, ...]) -> None:
    if not _open:
        return
    if event in _LOOKUPS and not _NEEDS_NO_LOOKUP.fullmatch(str(args[0])):
        host = args[0]
    elif event in _SENDS and args[0].family in (socket.AF_INET, socket.AF_INET6) and args[1]:
        host = args[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host is not None and host not in _open[-1]:
        raise ConnectionRefusedError(
            f"Paceline's sandbox blocks the network. To reach a server of the test's own, call "
            f"paceline_sandbox.allow_host({host!r})"
        )
