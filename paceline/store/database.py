"""Connects to either database, and begins, commits and repeats its transactions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Final, ParamSpec, TypeVar
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from paceline.base.errors import ConfigError, Unavailable
from paceline.base.forks import PerProcess, before_fork, no_fork
from paceline.store import migrations, silence
from paceline.store.transaction import Clock, Transaction
from paceline.store.writers import Writers

P = ParamSpec("P")
T = TypeVar("T")

POOL_SIZE: Final = 4
LOCK_TIMEOUT_S: Final = 8
UNSTORABLE_ERRORS: Final = (exc.DataError, OverflowError, UnicodeEncodeError)
"""What the drivers raise for a value that the database cannot hold."""
_TRIES: Final = 5
_DEADLOCK: Final = "40P01"
_NOT_PERMITTED: Final = "42501"
_VALUE_TOO_LARGE: Final = "54000"
_LONG_LOG_BYTES: Final = 64_000_000
_CHECK_LOG_EVERY_S: Final = 5.0
_BEGIN_POSTGRES: Final = (
    "BEGIN",
    # A frozen instance must not keep a lane locked for so long that others' leases expire.
    "SET LOCAL idle_in_transaction_session_timeout = '6s'",
    f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_S}s'",
    # A queue's tables change faster than their statistics, and a plan made for an empty one
    # would scan it whole on every claim.
    "SET LOCAL enable_seqscan = off",
    "SET LOCAL jit = off",
)
"""The settings end with the transaction, since a pooler such as PgBouncer may then give the session
to another program."""
_BEGIN_POSTGRES_UNSYNCED: Final = (*_BEGIN_POSTGRES, "SET LOCAL synchronous_commit = off")

Work = Callable[Concatenate[Transaction, P], T]
_lent: Final[dict[str, PerProcess[Engine]]] = {}


class Database:
    """Connects, and migrates if need be, on first use. Raises Unavailable while it is down."""

    def __init__(self, url: str, clock: Clock | None = None) -> None:
        """`clock` replaces the database's own, for a test or a simulation."""
        self._url = url
        self._borrows = url in _lent
        self._engine = _lent.get(url) or PerProcess(partial(_create_engine, url))
        self.limits_responses = False
        """Set on App Engine, which sends no response over 32 MB. See `views.jobs_by_seq`."""
        self._clock = clock
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._writers = PerProcess(partial(Writers, str(self.engine.url.database), LOCK_TIMEOUT_S))
        self._fork_guard = no_fork if self.is_sqlite else nullcontext  # See `_close_sqlite`.
        self._check_log_at = 0.0
        self._migrated = False

    @property
    def engine(self) -> Engine:
        """This process's engine. A forked child gets a new one, with its own connections."""
        return self._engine.get()

    def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._fork_guard():
            self._migrate()
            return self._transact("BEGIN", lambda tx: work(tx, *args, **kwargs))

    def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` in a transaction. A lost race repeats it, so it may change only the store."""
        return self._write(lambda tx: work(tx, *args, **kwargs), synced=True)

    def write_unsynced(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `write`, but does not wait for the disk. Never for a job.

        The commit outlives this process. A crash of the store's machine may undo it, whole.
        """
        return self._write(lambda tx: work(tx, *args, **kwargs), synced=False)

    def _write(self, work: Callable[[Transaction], T], *, synced: bool) -> T:
        with self._fork_guard():
            self._migrate()
            if not self.is_sqlite:
                return self._transact("", work, synced=synced)
            with self._writers.get().turn():
                if time.monotonic() > self._check_log_at:
                    self._check_log_at = time.monotonic() + _CHECK_LOG_EVERY_S
                    self._shorten_log()
                return self._transact("BEGIN IMMEDIATE", work, synced=synced)

    def is_current(self) -> bool:
        """Whether the store has this release's tables. Asking creates and migrates nothing."""
        with self._fork_guard(), _naming_refusals():
            return self._transact("BEGIN", lambda tx: migrations.is_current(tx.connection))

    def scrub(self) -> None:
        """Rewrites SQLite's file and empties its log, so that no deleted bytes are left in either.

        Writers wait meanwhile. PostgreSQL's autovacuum frees deleted rows by itself.
        """
        if not self.is_sqlite:
            return
        with self._fork_guard(), self._writers.get().turn(), self.engine.connect() as connection:
            try:
                connection.exec_driver_sql("VACUUM")
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                problem = "a long read is using its log" if busy else None
            except exc.DBAPIError as error:
                problem = str(error.orig)
        if problem:
            raise Unavailable(
                f"the store's file may still hold deleted bytes ({problem}); try again"
            )

    def lend_connections(self) -> None:
        """Has any later Database at this URL, such as a task's Client, use this one's pool."""
        _lent[self._url] = self._engine

    def close(self) -> None:
        if not self._borrows:
            with self._fork_guard():
                self.engine.dispose()

    def _shorten_log(self) -> None:
        """Empties SQLite's log if it is long, or if that would give pruned pages back to the disk.

        SQLite restarts its log only when nobody reads it, which may be never unless it waits.
        """
        file = self.engine.url.database
        with suppress(OSError, exc.SQLAlchemyError), self.engine.connect() as connection:
            execute = connection.exec_driver_sql
            in_use = execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            has_shrunk = in_use.scalar_one() < Path(str(file)).stat().st_size
            if has_shrunk or Path(f"{file}-wal").stat().st_size > _LONG_LOG_BYTES:
                execute("PRAGMA busy_timeout=500")
                try:
                    execute("PRAGMA wal_checkpoint(TRUNCATE)").all()
                finally:
                    execute(f"PRAGMA busy_timeout={LOCK_TIMEOUT_S * 1000}")

    def _migrate(self) -> None:
        if not self._migrated:
            if not self.is_current():
                with silence.allowed(), _naming_refusals():
                    self._transact("BEGIN IMMEDIATE", lambda tx: migrations.migrate(tx.connection))
                if self.is_sqlite:
                    self._let_file_shrink()
            self._migrated = True

    def _let_file_shrink(self) -> None:
        """Lets pruning give pages back. Only a VACUUM applies the setting, and it needs room."""
        with suppress(exc.SQLAlchemyError), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
            connection.exec_driver_sql("VACUUM")

    def _begin(self, connection: Connection, sqlite_begin: str, *, synced: bool) -> Transaction:
        if not self.is_sqlite:
            begin = _BEGIN_POSTGRES if synced else _BEGIN_POSTGRES_UNSYNCED
            return Transaction(connection, self._clock, self.limits_responses, begin)
        # SQLite's setting stays with the connection, and cannot change inside a transaction.
        if connection.info.get("synced", True) is not synced:
            connection.info["synced"] = None  # In case the next line is interrupted.
            connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if synced else 'NORMAL'}")
            connection.info["synced"] = synced
        connection.exec_driver_sql(sqlite_begin)
        return Transaction(connection, self._clock, self.limits_responses)

    def _transact(
        self, sqlite_begin: str, work: Callable[[Transaction], T], *, synced: bool = True
    ) -> T:
        started = time.monotonic()
        tries = 0
        while True:
            tries += 1
            try:
                with self.engine.begin() as connection:
                    result = work(tx := self._begin(connection, sqlite_begin, synced=synced))
                    tx.flush()
                    return result
            except exc.TimeoutError:
                raise Unavailable("the store is unavailable: every connection is busy") from None
            except exc.DBAPIError as error:
                in_time = time.monotonic() - started < LOCK_TIMEOUT_S
                if tries < _TRIES and in_time and _lost_a_race(error):
                    time.sleep(0.005 * tries)
                    continue
                if _would_fail_again(error):
                    raise
                reason = str(error.orig).partition("\n")[0]
                raise Unavailable(f"the store is unavailable: {reason}") from None


@contextmanager
def _naming_refusals() -> Iterator[None]:
    try:
        yield
    except exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != _NOT_PERMITTED:
            raise
        reason = str(error.orig).partition("\n")[0]
        raise ConfigError(
            f"PACELINE_DATABASE_URL: {reason}; use the role that owns Paceline's tables"
        ) from None


def _would_fail_again(error: exc.DBAPIError) -> bool:
    return (
        isinstance(error, exc.IntegrityError | exc.ProgrammingError | exc.DataError)
        or getattr(error.orig, "sqlstate", None) == _VALUE_TOO_LARGE
    )


def _lost_a_race(error: exc.DBAPIError) -> bool:
    return (
        isinstance(error, exc.IntegrityError)
        or error.connection_invalidated
        or getattr(error.orig, "sqlstate", None) == _DEADLOCK
        or getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    )


def _create_engine(url_text: str) -> Engine:
    try:
        url = make_url(url_text)
    except (exc.ArgumentError, ValueError):
        url = URL.create("text that is not a URL")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        connect_args: dict[str, Any] = {"timeout": LOCK_TIMEOUT_S, "isolation_level": None}
        on_connect = _set_up_sqlite
    elif backend in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg")
        # Without keepalives, a reply from a server that has vanished is awaited for two hours.
        keepalives = {"keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 5}
        connect_args = {"connect_timeout": 5, "tcp_user_timeout": 15_000, **keepalives}
        connect_args["autocommit"] = True  # As for SQLite, `_transact` sends its own BEGIN.
        on_connect = _set_up_postgres
    else:
        raise ConfigError(
            f"PACELINE_DATABASE_URL: expected postgresql://… or sqlite:///FILE, found {backend}"
        )
    try:
        engine = create_engine(
            url,
            connect_args=connect_args,
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_use_lifo=True,  # SQLite drops a connection's cache whenever another has written.
            pool_timeout=LOCK_TIMEOUT_S,
            hide_parameters=True,  # They hold payloads, and errors get logged.
        )
    except ImportError:
        raise ConfigError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
    event.listen(engine, "connect", on_connect)
    if backend == "sqlite":
        event.listen(engine, "invalidate", _unlock_sqlite)
        with no_fork():
            _closed_inherited.get()
            _sqlite_engines.add(engine)
    else:
        event.listen(engine, "do_connect", silence.connect)
    return engine


def _close_sqlite() -> None:
    """Closes this process's idle SQLite connections. They open again when they are next needed.

    SQLite notes in memory which file locks the process has. A forked child inherits the notes but
    not the locks, so even its new connections would write to a log that others feel free to delete.
    """
    for engine in list(_sqlite_engines):
        engine.dispose()


_sqlite_engines: Final[WeakSet[Engine]] = WeakSet()
before_fork(_close_sqlite)
_closed_inherited: Final = PerProcess(_close_sqlite)
"""Closes them in the child instead, after a fork that ran no Python hooks."""


def _set_up_sqlite(connection: Any, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "cache_size=-16000"):
        connection.execute(f"PRAGMA {pragma}")


def _unlock_sqlite(connection: Any, _record: object, _error: object) -> None:
    # On Ctrl-C, SQLAlchemy just closes the connection, and a cursor would keep its lock alive.
    with suppress(Exception):
        connection.rollback()


def _set_up_postgres(connection: Any, _record: object) -> None:
    """Prepared statements belong to a session, so they are used only where the session is ours.

    A pooler gives its clients a process id of its own making, not the server's.
    """
    [server_pid] = connection.execute("SELECT pg_backend_pid()").fetchone()
    if server_pid != connection.info.backend_pid:
        connection.prepare_threshold = None
