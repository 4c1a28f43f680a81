"""The broker's state on disk. Leases and attempt counts are not kept; Pub/Sub may reset both."""

import sqlite3
import threading
from collections import deque
from pathlib import Path
from typing import Any

from grpc import StatusCode

from paceline.base.errors import Unavailable
from paceline.emulator.wire import StatusError

# The exclusive lock keeps a second emulator from delivering the same messages.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS topics (name TEXT PRIMARY KEY, config BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS subscriptions (name TEXT PRIMARY KEY, config BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS messages (
    key INTEGER PRIMARY KEY, subscription TEXT NOT NULL, body BLOB NOT NULL
);
COMMIT;
"""


class Journal:
    """Queues changes in order and writes them on `commit`. Without a path it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self._db = None if path is None else _open(path)
        self._pending: deque[tuple[str, tuple[object, ...]]] = deque()
        self._writing = threading.Lock()
        self.failing = False

    def topics(self) -> list[bytes]:
        return [config for (config,) in self._read("SELECT config FROM topics")]

    def subscriptions(self) -> list[bytes]:
        return [config for (config,) in self._read("SELECT config FROM subscriptions")]

    def messages(self) -> list[tuple[int, str, bytes]]:
        return self._read("SELECT key, subscription, body FROM messages ORDER BY key")

    def save_topic(self, name: str, config: bytes) -> None:
        self._queue("REPLACE INTO topics VALUES (?, ?)", name, config)

    def delete_topic(self, name: str) -> None:
        self._queue("DELETE FROM topics WHERE name = ?", name)

    def save_subscription(self, name: str, config: bytes) -> None:
        self._queue("REPLACE INTO subscriptions VALUES (?, ?)", name, config)

    def delete_subscription(self, name: str) -> None:
        self._queue("DELETE FROM messages WHERE subscription = ?", name)
        self._queue("DELETE FROM subscriptions WHERE name = ?", name)

    def save_message(self, key: int, subscription: str, body: bytes) -> None:
        self._queue("REPLACE INTO messages VALUES (?, ?, ?)", key, subscription, body)

    def delete_message(self, key: int) -> None:
        self._queue("DELETE FROM messages WHERE key = ?", key)

    def commit(self) -> None:
        """Return once every change queued so far is on disk.

        Whoever gets the lock writes the changes of all who wait for it: a group commit.
        """
        if self._db is None:
            return
        with self._writing:
            changes = [self._pending.popleft() for _ in range(len(self._pending))]
            if not changes:
                return
            try:
                with self._db:
                    for statement, values in changes:
                        self._db.execute(statement, values)
            except sqlite3.Error as error:
                # Those who wait must not find an empty queue and take it for success.
                self._pending.extendleft(reversed(changes))
                self.failing = True
                reason = f"the emulator cannot write its file: {error}"
                raise StatusError(StatusCode.UNAVAILABLE, reason) from error
            self.failing = False

    def close(self) -> None:
        if self._db is not None:
            with self._writing:
                self._db.close()

    def _queue(self, statement: str, *values: object) -> None:
        if self._db is not None:
            self._pending.append((statement, values))

    def _read(self, query: str) -> list[Any]:
        return [] if self._db is None else self._db.execute(query).fetchall()


def _open(path: Path) -> sqlite3.Connection:
    db = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(path, timeout=0.5, check_same_thread=False)
        db.executescript(_SETUP)
    except (OSError, sqlite3.Error) as error:
        if db is not None:
            db.close()
        in_use = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        reason = "another emulator is using it" if in_use else error
        raise Unavailable(f"the emulator cannot open {path}: {reason}") from error
    return db
