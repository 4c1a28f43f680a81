"""Recycles Django's database connections around the user's code, as Django does around a request.

Each thread keeps its connection, so without this one failover would break it for good. Django is
never imported here: a program that has not loaded it has no connections.
"""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from paceline.base.logs import EventLog

log = EventLog(__name__)


def recycle(every: bool = False) -> None:
    """Closes this thread's connections that are broken or past `CONN_MAX_AGE`, or `every` one."""
    if (connections := _connections()) is None:
        return
    try:
        for connection in connections.all(initialized_only=True):
            if not connection.in_atomic_block:  # A test may run tasks inside its own transaction.
                (connection.close if every else connection.close_if_unusable_or_obsolete)()
    except Exception as error:  # It must not fail a task that has done its work.
        log.warning("django.not_recycled", error=type(error).__name__)


@contextmanager
def recycled() -> Iterator[None]:
    recycle()
    try:
        yield
    finally:
        recycle()


@asynccontextmanager
async def recycled_async() -> AsyncIterator[None]:
    """Gives a coroutine's queries a thread and connections of their own, as under ASGI."""
    if _connections() is None:
        yield
        return
    asgiref = sys.modules["asgiref.sync"]
    async with asgiref.ThreadSensitiveContext():
        try:
            yield
        finally:
            await asgiref.sync_to_async(recycle)(every=True)


def _connections() -> Any:
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    return connections if connections and sys.modules["django.conf"].settings.configured else None
