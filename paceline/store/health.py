"""Whether a dispatcher is alive, and whether the function takes the work that it announces.

A dispatcher can be alive while its wake-ups go nowhere: the function is broken, or Pub/Sub pushes
to another address. So the dispatcher writes a note before it publishes a wake-up, and the function
erases the note when it acts on any. A note that grows old means that none is being answered.
"""

from collections.abc import Collection
from typing import Final

from sqlalchemy import select

from paceline.base.timings import STALLED_AFTER_S
from paceline.jobs.status import is_stalled
from paceline.store.bulk import BulkDelete
from paceline.store.schema.jobs import heartbeats, queues
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction
from paceline.store.workers.groups import is_due

DISPATCHER: Final = "dispatcher"
_UNANSWERED: Final = "unanswered turn"
_NOTE: Final = heartbeats.c.name == _UNANSWERED
_DROP: Final = BulkDelete(heartbeats, "name")


def last_beat(tx: Transaction) -> float | None:
    at: float | None = tx.execute(
        select(heartbeats.c.at).where(heartbeats.c.name == DISPATCHER)
    ).scalar()
    return at


def dispatcher_is_alive(tx: Transaction) -> bool:
    return not is_stalled(last_beat(tx), tx.now)


def note_wake_up(tx: Transaction) -> None:
    """Notes a wake-up, unless a note is there: its time is that of the oldest unanswered one."""
    tx.insert_missing(heartbeats, [{"name": _UNANSWERED, "at": tx.now}])


def answer_wake_ups(tx: Transaction) -> None:
    _DROP(tx, [(_UNANSWERED,)])


def work_is_untaken(tx: Transaction, targets: Collection[str]) -> bool:
    """Whether jobs of the function's `targets` are due, and wake-ups have long gone unanswered."""
    ignored = select(heartbeats).where(_NOTE, heartbeats.c.at < tx.now - STALLED_AFTER_S)
    ours = Scope(frozenset(targets)).condition()
    due = select(queues.c.id).where(ours, is_due(tx.now), queues.c.waiting > 0)
    return bool(tx.execute(select(ignored.exists() & due.exists())).scalar())
