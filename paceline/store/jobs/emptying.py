"""Drops the payloads and replies of finished jobs, and gives their space back."""

from typing import Any, Final

from sqlalchemy import delete, select, update

from paceline.base.chunking import BATCH
from paceline.store.bulk import BulkInsert
from paceline.store.schema.fetches import fetches, pages
from paceline.store.schema.jobs import calls, jobs
from paceline.store.transaction import Transaction

_KEPT: Final = tuple(column for column in jobs.c if column.name != "payload")
_REINSERT: Final = BulkInsert(jobs, [column.key for column in _KEPT])
_EMPTIED: Final = {"pruned": True, "message_call": -1} | dict.fromkeys(
    ("payload", "original", "message")
)
_PAGES_AT_ONCE: Final = 4000
_SPARE_PAGES: Final = 64
"""Free pages that are left for SQLite to reuse, since a busy store always has a few."""
_INCREMENTAL: Final = 2


def empty(tx: Transaction, *conditions: Any) -> int:
    """Drops the payloads and replies of up to BATCH matching jobs. Returns how many."""
    chosen = select(jobs.c.seq).where(*conditions).limit(BATCH).with_for_update(skip_locked=True)
    if not (seqs := tx.execute(chosen).scalars().all()):
        return 0
    tx.execute(update(jobs).where(jobs.c.seq.in_(seqs)).values(_EMPTIED))
    tx.execute(delete(calls).where(calls.c.job.in_(seqs)))
    tx.execute(delete(pages).where(pages.c.root.in_(seqs)))
    tx.execute(delete(fetches).where(fetches.c.job.in_(seqs)))
    if not tx.on_postgres:
        # SQLite leaves a shortened row in its page. Only a delete merges pages and so frees some.
        rows = tx.execute(delete(jobs).where(jobs.c.seq.in_(seqs)).returning(*_KEPT))
        _REINSERT(tx, sorted(map(tuple, rows)))
    return len(seqs)


def shrink_file(tx: Transaction) -> int:
    """Gives some of SQLite's free pages to the file system. Returns how many.

    PostgreSQL's autovacuum does the like by itself.
    """
    run = tx.connection.exec_driver_sql
    if tx.on_postgres or run("PRAGMA auto_vacuum").scalar_one() != _INCREMENTAL:
        return 0
    free: int = run("PRAGMA freelist_count").scalar_one()
    pages = min(free, _PAGES_AT_ONCE) if free > _SPARE_PAGES else 0
    for _ in range(pages):  # Python's driver stops this pragma after its first page.
        run("PRAGMA incremental_vacuum(1)").close()
    return pages
