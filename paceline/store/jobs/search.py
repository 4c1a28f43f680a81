"""Finds jobs by any text in their payload, id or key.

No index could serve that without slowing every submit, so a search reads the jobs from the newest
back, and stops after a time with the place to go on from.
"""

import json
import re
import time
import unicodedata
from typing import Final

from msgspec.structs import replace
from sqlalchemy import select

from paceline.jobs.records import Found, JobFilter
from paceline.store.jobs import views
from paceline.store.jobs.paging import END, that_fit
from paceline.store.schema.jobs import jobs, queues
from paceline.store.transaction import Transaction

_BUDGET_S: Final = 0.7
_STRETCH: Final = 5000
_ESCAPES: Final = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def search(tx: Transaction, text: str, wanted: JobFilter, limit: int, before: int | None) -> Found:
    """Ignores case, how an accent is encoded, and how JSON happens to have escaped a character."""
    stop_at, needle = time.monotonic() + _BUDGET_S, _fold(text)
    where = views.conditions(wanted, by_cause=True)
    seqs: list[int] = []
    if before is None and (wanted.ids is None or text in wanted.ids):
        # An id has an index, so its job is found at once however old it is.
        seqs += [job.seq for job in views.list_jobs(tx, replace(wanted, ids=(text,)), limit)]
    query = (
        select(*jobs.c["seq", "id", "payload", "created_at"], queues.c.lane)
        .join(queues, queues.c.id == jobs.c.queue_id + 0)
        .where(*where, jobs.c.id != text)
        .order_by(jobs.c.seq.desc())
        .execution_options(yield_per=200)
    )
    newest = select(*jobs.c["seq", "created_at"]).order_by(jobs.c.seq.desc()).limit(1)
    start = position = END if before is None else before
    while top := tx.execute(newest.where(jobs.c.seq < position)).first():
        if position < start and time.monotonic() > stop_at:
            return _page(tx, seqs, position, top.created_at)
        position = top.seq - _STRETCH + 1
        with tx.execute(query.where(jobs.c.seq.between(position, top.seq))) as rows:
            for seq, job_id, payload, created_at, lane in rows:
                matches = needle in _searchable(job_id, lane, payload)
                if matches and len(seqs) == limit:
                    return _page(tx, seqs, seq + 1, created_at)
                if matches:
                    seqs.append(seq)
                if time.monotonic() > stop_at:
                    return _page(tx, seqs, seq, created_at)
    return _page(tx, seqs, None, None)


def _page(tx: Transaction, seqs: list[int], before: int | None, at: float | None) -> Found:
    """Matches that do not fit a page's bytes are left for the next."""
    found = views.jobs_by_seq(tx, fitting := that_fit(tx, seqs))
    if found and (left := seqs[len(fitting) :]):
        before, at = max(before or 0, max(left) + 1), found[-1].created_at
    return Found(found, before, at)


def _searchable(job_id: str, lane: str, payload: bytes | None) -> str:
    text = payload.decode(errors="replace") if payload else ""
    if "\\" in text:
        text = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return _fold(f"{job_id}\n{lane.partition('/')[2]}\n{text}")


def _fold(text: str) -> str:
    if not text.isascii():
        # Left to casefold, a Turkish capital dotted I keeps its dot as a character of its own.
        text = unicodedata.normalize("NFC", text).replace("\u0130", "i")
    return text.casefold()
