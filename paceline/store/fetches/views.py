"""Reading a fetch and its records."""

from typing import Any, Final

from msgspec import json
from sqlalchemy import func, select

from paceline.base.chunking import BATCH
from paceline.jobs.fetches import Fetch
from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.store.jobs import views
from paceline.store.schema.fetches import fetches, pages
from paceline.store.schema.jobs import jobs
from paceline.store.schema.runs import run_rows
from paceline.store.transaction import Transaction

_CHUNK_BYTES: Final = 500_000
"""An export holds about eight copies of a chunk at a time."""
_PAGES_THAT_INFER: Final = 5
"""The first pages in order are the first of each level."""


def find_fetch(tx: Transaction, root: int) -> Fetch | None:
    """None if the job is no fetch, has not started, or has been pruned."""
    if (row := tx.execute(select(fetches).where(fetches.c.job == root)).first()) is None:
        return None
    first = select(pages.c.inferred).where(pages.c.root == root).order_by(pages.c.position)
    notes = tx.execute(first.limit(_PAGES_THAT_INFER)).scalars()
    job, *failed = views.jobs_by_seq(tx, [root, row.failed] if row.failed else [root])
    return Fetch(
        job=job,
        pages=row.pages,
        records=row.records,
        since=row.since and json.decode(row.since),
        mark=row.mark and json.decode(row.mark),
        inferred=list(dict.fromkeys(filter(None, notes))),
        failed=next(iter(failed), None),
        unwritten=row.unwritten,
    )


def roots_of_run(tx: Transaction, run: str, start: int) -> list[int]:
    """A batch of a run's rows, from position `start`."""
    rows = select(run_rows.c.job).where(run_rows.c.run == run, run_rows.c.position >= start)
    return list(tx.execute(rows.order_by(run_rows.c.position).limit(BATCH)).scalars())


def latest_root(tx: Transaction, target: str, job_id: str | None, key: str | None) -> int | None:
    """The target's fetch with this id, or else its latest complete one. A `key` of None is any."""
    which = jobs.c.id == job_id if job_id else jobs.c.state + "" == State.SUCCEEDED.value
    # A subquery, so that the database starts from the few fetches and not from the jobs.
    fits = select(jobs.c.seq).where(jobs.c.seq == fetches.c.job, jobs.c.target == target, which)
    fits = fits.where(*views.conditions(JobFilter(key=key)))
    latest: int | None = tx.execute(select(func.max(fetches.c.job)).where(fits.exists())).scalar()
    return latest


def records_after(tx: Transaction, root: int, after: str) -> tuple[bytes, str | None]:
    """The records of some pages that follow a position, and the last one's position if any."""
    following: Any = pages.c.root == root, pages.c.position > after, pages.c.is_output
    sizes = select(pages.c.position, func.length(pages.c.records)).where(*following)
    last, room = None, _CHUNK_BYTES
    for position, size in tx.execute(sizes.order_by(pages.c.position).limit(BATCH)).all():
        if (room := room - (size or 0)) < 0 and last:
            break
        last = position
    if last is None:
        return b"", None
    chosen = select(pages.c.records).where(*following, pages.c.position <= last)
    records = b"".join(filter(None, tx.execute(chosen.order_by(pages.c.position)).scalars()))
    tx.release_cache()  # Or an export would fill the cache of each connection in the pool.
    return records, last
