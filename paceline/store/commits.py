"""Learns when an application's transaction commits, on any database, without writing to it.

The test sandbox uses this in place of `staged_jobs`, since its store is not in that database.
"""

import secrets
from collections.abc import Callable
from typing import Any

from sqlalchemy import event

from paceline.store.connections import comes_from, identify, is_async

Action = Callable[[], None]
Check = Callable[[], bool]
"""Looks for a commit that nothing announces. Returns true once there is no need to look again."""


def on_commit(connection: Any, action: Action) -> list[Check]:
    """Calls `action` once, when the work so far commits. The caller must poll what is returned."""
    library, inner = identify(connection)
    once = _Once(action)
    if library == "django":
        return [_watch_django(inner.on_commit.__self__, once)]
    if library == "sqlalchemy":
        _watch_sqlalchemy(inner, None if connection is inner else connection, once)
        return []
    statement, checks = _listen(inner, once)
    with inner.cursor() as cursor:
        cursor.execute(statement)
    return checks


async def on_commit_async(connection: Any, action: Action) -> list[Check]:
    if not is_async(connection):
        return on_commit(connection, action)
    if comes_from(connection, "sqlalchemy"):
        own = connection() if callable(connection) else connection
        return list(await own.run_sync(on_commit, action))
    statement, checks = _listen(connection, _Once(action))
    await connection.execute(statement)
    return checks


class _Once:
    def __init__(self, action: Action) -> None:
        self._action = action
        self.over = False

    def __call__(self, *_: object) -> None:
        if not self.over:
            self.over = True
            self._action()

    def cancel(self, *_: object) -> None:
        self.over = True


def _watch_django(connection: Any, once: _Once) -> Check:
    """A `TestCase` wraps the test in a transaction that never commits, which is not counted."""
    connection.on_commit(once)

    def check() -> bool:
        if not any(entry[1] is once for entry in connection.run_on_commit):
            return True
        if all(getattr(block, "_from_testcase", False) for block in connection.atomic_blocks):
            once()
        return once.over

    return check


def _watch_sqlalchemy(connection: Any, session: Any, once: _Once) -> None:
    later_savepoints = 0

    def opened(*_: object) -> None:
        nonlocal later_savepoints
        later_savepoints += 1

    def released(*_: object) -> None:
        nonlocal later_savepoints
        later_savepoints = max(0, later_savepoints - 1)

    def rolled_back(*_: object) -> None:
        (released if later_savepoints else once.cancel)()

    if not connection.in_transaction():
        connection.begin()
    if connection.get_execution_options().get("isolation_level") == "AUTOCOMMIT":
        once()
    event.listen(connection, "savepoint", opened)
    event.listen(connection, "release_savepoint", released)
    event.listen(connection, "rollback_savepoint", rolled_back)
    event.listen(connection, "rollback", once.cancel)
    event.listen(connection, "commit", once)
    if session is not None:  # A test may have bound it to a transaction that never commits.
        event.listen(
            session, "after_commit", lambda s: None if s.in_nested_transaction() else once()
        )


def _listen(connection: Any, once: _Once) -> tuple[str, list[Check]]:
    """A notification to oneself arrives with the commit, unless its savepoint was rolled back."""
    channel = f"paceline_{secrets.token_hex(8)}"
    statement = f"LISTEN {channel}; NOTIFY {channel}"
    if hasattr(connection, "add_notify_handler"):
        connection.add_notify_handler(lambda note: once() if note.channel == channel else None)
        return statement, []

    def check() -> bool:  # psycopg2 keeps them in a list.
        if any(note.channel == channel for note in connection.notifies):
            once()
        return once.over

    return statement, [check]
