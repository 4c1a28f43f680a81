"""Jobs that an application writes in its own transaction, and how they reach their lanes.

Recording a job locks its lane until the commit, which would stall the lane for as long as the
application's transaction lasts. So the application only appends to `staged_jobs`. The maintenance
loop sees the rows once they are committed, and records them.
"""

from collections.abc import Sequence
from typing import Final

import msgspec
from msgspec import Raw, Struct
from sqlalchemy import delete, func, select, text

from paceline.base.chunking import BATCH
from paceline.base.errors import InputError
from paceline.jobs.submission import NewJob, Submission, refused
from paceline.store.bulk import within_budget
from paceline.store.database import Database
from paceline.store.jobs.insert import record_unattended
from paceline.store.schema.submitting import staged_jobs
from paceline.store.transaction import Transaction

DATABASE_ID: Final = "concat(extract(epoch FROM pg_postmaster_start_time()), current_database())"
"""SQL that tells one database from all others, its replicas and restored copies included."""
ANY_STAGED: Final = select(staged_jobs.c.seq).exists()

_LOCATE: Final = text(
    f"SELECT {DATABASE_ID}, CAST(CAST(relnamespace AS regnamespace) AS text) "
    f"FROM pg_class WHERE oid = CAST('{staged_jobs.name}' AS regclass)"
)
# Not SKIP LOCKED: a second loop must wait its turn, or it would record later jobs first.
_OLDEST: Final = (
    select(staged_jobs.c.seq, func.length(staged_jobs.c.job))
    .order_by(staged_jobs.c.seq)
    .limit(BATCH)
    .with_for_update()
)
_ENDS: Final = select(func.min(staged_jobs.c.seq), func.max(staged_jobs.c.seq))
_decode_job = msgspec.json.Decoder(NewJob).decode


class Staging(Struct):
    """Checked jobs, and where to write them."""

    database: str
    schema: str
    rows: list[bytes]


def prepare_rows(tx: Transaction, batch: Sequence[NewJob]) -> Staging:
    if not tx.on_postgres:
        raise InputError(
            "connection= needs the store to be in the same PostgreSQL database as the connection, "
            "but the store is on SQLite; set PACELINE_DATABASE_URL"
        )
    database, schema = tx.execute(_LOCATE).one()
    return Staging(database, schema, [msgspec.json.encode(job) for job in batch])


def take(tx: Transaction) -> int:
    """Records the oldest staged jobs, up to a batch. Returns how many."""
    if not (sizes := dict(tx.execute(_OLDEST).all())):
        return 0
    seqs = list(sizes)[: within_budget(list(sizes.values()))]
    taken = delete(staged_jobs).where(staged_jobs.c.seq.in_(seqs)).returning(*staged_jobs.c)
    batch = []
    for seq, submitted_at, row in sorted(map(tuple, tx.execute(taken))):
        batch.append(job := read_row(seq, row))
        job.submitted_at = submitted_at
    record_unattended(tx, batch)
    return len(batch)


def read_row(seq: int, row: bytes) -> NewJob:
    """A row that cannot be read becomes a dead letter, so that it holds up no other."""
    try:
        return _decode_job(row)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return refused(Submission("", Raw(row), f"staged-{seq}"), "unreadable job", str(error))


def take_all(db: Database) -> None:
    """Records the jobs committed so far, for a caller that must see them or come after them."""
    if db.is_sqlite:
        return
    first, last = db.read(_ends)
    while 0 < first <= last:
        db.write(take)
        first, _ = db.read(_ends)


def _ends(tx: Transaction) -> tuple[int, int]:
    first, last = tx.execute(_ENDS).one()
    return first or 0, last or 0
