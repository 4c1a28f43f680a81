"""Notices work that another process has committed, with one small statement.

Asking needs nothing of the writer, and no session of its own. LISTEN would need both, so it fails
behind PgBouncer in transaction mode, and SQLite has nothing like it.
"""

import time
from typing import Any, Final

from sqlalchemy import Select, bindparam, exc, func, select

from paceline.base.errors import Unavailable
from paceline.base.forks import no_fork
from paceline.store.database import Database
from paceline.store.schema.jobs import queues
from paceline.store.schema.submitting import staged_jobs


def _summary(now: Any) -> Select[*tuple[Any, ...]]:
    due = queues.c.due_at <= now, ~queues.c.private
    staged = select(func.min(staged_jobs.c.seq)).scalar_subquery()
    # Claims and successes leave this sum as it is. Jobs that are added or replayed raise it.
    jobs = func.sum(queues.c.waiting + queues.c.running + queues.c.succeeded)
    return select(func.count(), func.sum(queues.c.id), jobs, staged).where(*due)


_ON_SQLITE: Final = _summary(bindparam("now"))
_ON_POSTGRES: Final = _summary(func.date_part("epoch", func.now()))


class StoreWatch:
    """Belongs to one thread."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._seen: tuple[Any, ...] = ()

    def has_news(self) -> bool:
        """Whether work is due or staged, other than what was at the last call.

        So jobs that nobody here can run are news only once. So is a backlog that a busy runner
        leaves due after each of its claims.
        """
        before, self._seen = self._seen, self._look()
        return any(self._seen) and self._seen != before

    def _look(self) -> tuple[Any, ...]:
        """Opens no transaction, which makes it one round trip."""
        try:
            if self._db.is_sqlite:
                with no_fork(), self._db.engine.connect() as connection:
                    return tuple(connection.execute(_ON_SQLITE, {"now": time.time()}).one())
            with self._db.engine.connect() as connection:
                return tuple(connection.execute(_ON_POSTGRES).one())
        except exc.SQLAlchemyError:
            raise Unavailable("the store is unavailable") from None
