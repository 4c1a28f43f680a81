"""Gives up on a PostgreSQL that has gone silent behind a Unix socket, such as Cloud SQL's.

Over TCP, keepalives tell a slow server from one that has vanished. libpq ignores them on a Unix
socket, where a proxy that has lost the server would keep a thread and its connection for ever.
"""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Final

LONGEST_S: Final[ContextVar[float]] = ContextVar("longest_silence_s", default=60.0)


@contextmanager
def allowed() -> Iterator[None]:
    """For statements that may take any time, such as a migration's."""
    token = LONGEST_S.set(math.inf)
    try:
        yield
    finally:
        LONGEST_S.reset(token)


def connect(_dialect: object, _record: object, args: Any, kwargs: Any) -> Any:
    """For SQLAlchemy's `do_connect`. None leaves a connection over TCP to SQLAlchemy."""
    on_socket = str(kwargs.get("host", "")).startswith("/")
    return _impatient().connect(*args, **kwargs) if on_socket else None


@cache
def _impatient() -> Any:
    import psycopg  # It is optional, and slow to import.

    class Impatient(psycopg.Connection[Any]):
        def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
            return super().wait(self._watched(gen), *args, **kwargs)

        def _watched(self, gen: Any) -> Generator[Any, Any, Any]:
            """psycopg resumes this several times a second, with 0 if the socket is not ready."""
            heard_at, longest_s = time.monotonic(), LONGEST_S.get()
            try:
                wanted = next(gen)
                while True:
                    if ready := (yield wanted):
                        heard_at = time.monotonic()
                    elif time.monotonic() > heard_at + longest_s:
                        self.pgconn.finish()
                        raise psycopg.OperationalError(f"it has not answered for {longest_s:g} s")
                    wanted = gen.send(ready)
            except StopIteration as done:
                return done.value

    return Impatient
