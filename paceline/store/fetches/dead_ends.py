"""Tells when a fetch has to start over, since going on from its failed page can never work.

A later page rests on what earlier ones gave: a cursor, which may expire, or a position and a count
in a list that may change. Starting over drops all that was fetched, so unless the list is known to
have moved, the page gets a second try first.
"""

from typing import Final

from sqlalchemy import bindparam, func, select

from paceline.jobs.records import Job
from paceline.jobs.state import State
from paceline.replies.pages.records import MOVED
from paceline.store.jobs import views
from paceline.store.schema.fetches import fetches
from paceline.store.schema.jobs import calls
from paceline.store.transaction import Transaction

_ABOUT_THE_PAGE: Final = (200, 204, 400, 404, 410, 416, 422)
"""Any other status may be about the account or an outage, and starting over would not help."""
_FAILED: Final = select(fetches.c.failed).where(fetches.c.job == bindparam("root"))
_CALLS: Final = select(func.count()).where(
    calls.c.job == bindparam("seq"), calls.c.status == bindparam("status")
)


def has_moved(page: Job) -> bool:
    """Whether a page failed because its list had moved too far."""
    return (page.cause or "").startswith(MOVED)


def may_be_outdated(page: Job) -> bool:
    """Whether a page may have failed because what it had from earlier pages no longer holds."""
    begins_list = page.id.endswith(("-1", ".1"))  # A job that delivers a record ends so too.
    return page.state is State.DEAD and page.status in _ABOUT_THE_PAGE and not begins_list


def must_start_over(tx: Transaction, root: int) -> bool:
    seq = tx.execute(_FAILED, {"root": root}).scalar()
    if not (found := seq and views.jobs_by_seq(tx, [seq])):
        return False
    (page,) = found
    tries = tx.execute(_CALLS, {"seq": seq, "status": page.status}).scalar_one()
    return has_moved(page) or (may_be_outdated(page) and tries > 1)
