"""Keeps out the jobs that were on their way to the store when their key was erased."""

from collections.abc import Sequence
from typing import Final

from sqlalchemy import bindparam, select

from paceline.jobs.payloads import short_hash
from paceline.jobs.submission import NewJob
from paceline.store.database import Transaction
from paceline.store.schema.submitting import erased_keys

_ERASED: Final = select(erased_keys).where(
    erased_keys.c.hash.in_(bindparam("hashes", expanding=True))
)


def too_late(tx: Transaction, batch: Sequence[NewJob]) -> set[int]:
    """The positions of the jobs that were submitted before their key was last erased."""
    travelled = {
        position: (short_hash(job.key.encode()), job.submitted_at)
        for position, job in enumerate(batch)
        if job.key and job.submitted_at
    }
    if not travelled:
        return set()
    hashes = list({key for key, _ in travelled.values()})
    erased_at = dict(tx.execute(_ERASED, {"hashes": hashes}).all())
    return {position for position, (key, at) in travelled.items() if at <= erased_at.get(key, 0)}
