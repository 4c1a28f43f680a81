"""Which jobs a process may deliver."""

from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, and_

from paceline.store.jobs.unit_of_work import Queue
from paceline.store.schema.jobs import queues


class Scope(Struct, frozen=True):
    targets: frozenset[str]
    run: str | None = None
    """Only this run. Without one, everything but the queues reserved for a run's owner."""

    def covers(self, queue: Queue) -> bool:
        mine = queue.run == self.run if self.run else not queue.private
        return mine and queue.target in self.targets

    def condition(self) -> ColumnElement[Any]:
        mine = queues.c.run == self.run if self.run else ~queues.c.private
        return and_(mine, queues.c.target.in_(self.targets))
