"""Jobs from an application's own transaction, replace keys, and what is left of an erased key."""

from sqlalchemy import BigInteger, Column, Double, Identity, Index, LargeBinary, Table, Text

from paceline.store.schema.base import Serial, metadata, required

# Jobs that an application has written in its own transaction. See `store/jobs/staged.py`.
staged_jobs = Table(
    "staged_jobs",
    metadata,
    # An identity column, so that the application's role needs no right to a sequence.
    Column("seq", Serial, Identity(), primary_key=True),
    required("submitted_at", Double),
    required("job", LargeBinary),
)

# One row for each job with a replace key. See `store/jobs/replacing.py`.
replaceable = Table(
    "replaceable",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    # A hash of the job's lane, target, order key and replace key.
    required("slot", Text),
    required("submitted_at", Double),
    # Orders the jobs that were submitted at the same time.
    required("tiebreak", BigInteger),
    Index("replaceable_by_slot", "slot", "submitted_at", "tiebreak", "job"),
)

# When each key was last erased. See `store/erasure/`.
erased_keys = Table(
    "erased_keys",
    metadata,
    Column("hash", Text, primary_key=True),
    required("erased_at", Double),
    Index("erased_keys_by_time", "erased_at"),
)

# The quota that an erased key's lane had spent, until the key comes back.
erased_lanes = Table(
    "erased_lanes",
    metadata,
    Column("hash", Text, primary_key=True),
    required("pace", Text),
)
