"""Recognises the copies that Pub/Sub's dead-letter topic makes of a bare job with no id.

Pub/Sub may forward a message that was also delivered, or forward it twice. Each copy has a new
message id, and only its content and publish time to go by. Those could also belong to an equal job
of the same publish, so a suspected copy becomes a dead letter: it is neither called nor dropped.
"""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace
from sqlalchemy import bindparam, delete, select

from paceline.jobs.submission import Arrival, NewJob
from paceline.store.bulk import BulkInsert
from paceline.store.schema.arrivals import arrivals
from paceline.store.transaction import Transaction

PROBABLE_COPY: Final = "probably a second copy of a message"
_SEEN: Final = select(arrivals).where(
    arrivals.c.fingerprint.in_(bindparam("fingerprints", expanding=True))
)
_NOTE: Final = BulkInsert(arrivals, arrivals.c.keys())


def screen(tx: Transaction, batch: Sequence[NewJob]) -> Sequence[NewJob]:
    """Marks the batch's suspected copies to become dead letters. Their lanes must be locked."""
    if not (fingerprints := [job.arrival.fingerprint for job in batch if job.arrival]):
        return batch
    rows = tx.execute(_SEEN, {"fingerprints": fingerprints})
    first = {row.fingerprint: (row.dead_lettered, row.id) for row in rows}
    screened, new = [], []
    for job in batch:
        if arrival := job.arrival:
            if arrival.fingerprint not in first:
                first[arrival.fingerprint] = arrival.dead_lettered, job.submission.id
                new.append((*arrival, job.submission.id))
            twin_dead_lettered, twin = first[arrival.fingerprint]
            if twin != job.submission.id and (twin_dead_lettered or arrival.dead_lettered):
                detail = f"job {twin} has the same content and publish time; replay it if distinct"
                job = replace(job, refusal=(PROBABLE_COPY, detail), has_callback=False)
        screened.append(job)
    _NOTE(tx, new)
    return screened


def forget(tx: Transaction, published_before: float, most: int) -> int:
    old = arrivals.c.fingerprint < Arrival.stamp(published_before)
    some = select(arrivals.c.fingerprint).where(old).limit(most)
    return tx.execute(delete(arrivals).where(arrivals.c.fingerprint.in_(some))).rowcount
