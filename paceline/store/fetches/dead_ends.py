"""Tells when a fetch has to start over, since going on from its failed page can never work.

A later page rests on what earlier ones gave: a cursor, which may expire, or a position and a count
in a list that may change. Starting over drops all that was fetched, so unless the list is known to
have moved, the page gets a second try first.
"""

from typing import Final

from sqlalchemy import bindparam, func, select, text

from paceline.jobs.records import Job
from paceline.jobs.state import State
from paceline.replies.pages.records import MOVED
from paceline.store.jobs import views
from paceline.store.schema.fetches import UNSETTLED, fetches, pages
from paceline.store.schema.jobs import calls, jobs
from paceline.store.transaction import Transaction

_ABOUT_THE_PAGE: Final = (200, 204, 400, 404, 410, 416, 422)
"""Any other status may be about the account or an outage, and starting over would not help."""
_FAILED: Final = select(fetches.c.failed).where(fetches.c.job == bindparam("root"))
_CALLS: Final = select(func.count()).where(
    calls.c.job == bindparam("seq"), calls.c.status.in_(_ABOUT_THE_PAGE)
)
_UNDER_WAY: Final = (
    select(pages.c.job)
    .join(jobs, jobs.c.seq == pages.c.job)
    .where(text(UNSETTLED), pages.c.root == bindparam("root"), jobs.c.finished_at.is_(None))
    .where(pages.c.job != _FAILED.scalar_subquery())
    .limit(1)
)


def has_moved(page: Job) -> bool:
    """Whether a page failed because its list had moved too far."""
    return (page.cause or "").startswith(MOVED)


def may_be_outdated(page: Job) -> bool:
    """Whether a page may have failed because what it had from earlier pages no longer holds."""
    return page.state is State.DEAD and page.status in _ABOUT_THE_PAGE and _is_later(page)


def must_start_over(tx: Transaction, root: int) -> bool:
    """Goes by the failed page's calls, since it may have been replayed together with its root."""
    seq = tx.execute(_FAILED, {"root": root}).scalar()
    if not (found := seq and views.jobs_by_seq(tx, [seq])):
        return False
    (page,) = found
    if page.state is State.SUCCEEDED:
        return False
    tries = tx.execute(_CALLS, {"seq": seq}).scalar_one()
    return has_moved(page) or (_is_later(page) and tries > 1)


def others_are_under_way(tx: Transaction, root: int) -> bool:
    """Whether any of a fetch's jobs is unfinished, apart from the page that made it fail."""
    return tx.execute(_UNDER_WAY, {"root": root}).first() is not None


def _is_later(page: Job) -> bool:
    """The id ends in 1 for a list's first page, and for a job that delivers a record."""
    return not page.id.endswith(("-1", ".1"))
