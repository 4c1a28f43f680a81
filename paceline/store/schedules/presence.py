"""Which embedded Schedulers are running.

They do not beat as the dispatcher, or one on a deployment's store would hide that it had stalled.
"""

from typing import Final

from sqlalchemy import delete, select

from paceline.base.timings import STALLED_AFTER_S
from paceline.schedules.owners import PROGRAM
from paceline.store.database import Transaction
from paceline.store.jobs.dispatch import beat
from paceline.store.schema.jobs import heartbeats

_OF_A_PROGRAM: Final = heartbeats.c.name.startswith(PROGRAM)


def announce(tx: Transaction, owner: str, copy: str) -> None:
    beat(tx, f"{owner}/{copy}")


def withdraw(tx: Transaction, owner: str, copy: str) -> None:
    tx.execute(delete(heartbeats).where(heartbeats.c.name == f"{owner}/{copy}"))


def forget_killed(tx: Transaction) -> None:
    tx.execute(delete(heartbeats).where(_OF_A_PROGRAM, heartbeats.c.at < tx.now - STALLED_AFTER_S))


def running_programs(tx: Transaction) -> set[str]:
    """Each as the owner of its schedules."""
    recent = heartbeats.c.at >= tx.now - STALLED_AFTER_S
    names = tx.execute(select(heartbeats.c.name).where(_OF_A_PROGRAM, recent)).scalars()
    return {name.partition("/")[0] for name in names}
