"""Which embedded Schedulers are running.

Their heartbeats are kept apart from the dispatcher's, so that they cannot hide a stalled one.
"""

from typing import Final

from sqlalchemy import delete, select

from paceline.base.timings import STALLED_AFTER_S
from paceline.schedules.owners import PROGRAM
from paceline.store.jobs.dispatch import beat
from paceline.store.schema.jobs import heartbeats
from paceline.store.transaction import Transaction

_OF_A_PROGRAM: Final = heartbeats.c.name.startswith(PROGRAM)


def announce(tx: Transaction, owner: str, copy: str) -> None:
    beat(tx, f"{owner}/{copy}")


def withdraw(tx: Transaction, owner: str, copy: str) -> None:
    tx.execute(delete(heartbeats).where(heartbeats.c.name == f"{owner}/{copy}"))


def forget_killed(tx: Transaction) -> None:
    tx.execute(delete(heartbeats).where(_OF_A_PROGRAM, heartbeats.c.at < tx.now - STALLED_AFTER_S))


def running_programs(tx: Transaction) -> set[str]:
    """Returns the running Schedulers, each by the owner name that its schedules have."""
    recent = heartbeats.c.at >= tx.now - STALLED_AFTER_S
    names = tx.execute(select(heartbeats.c.name).where(_OF_A_PROGRAM, recent)).scalars()
    return {name.partition("/")[0] for name in names}
