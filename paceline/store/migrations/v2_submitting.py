"""Adds what staged jobs, replace keys and erasure need to schema version 2."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Column, Double, Identity, Integer, LargeBinary, Text, column

from paceline.store.schema.base import required
from paceline.store.schema.keys import KeyOf


def upgrade(op: Operations) -> None:
    op.create_table(
        "staged_jobs",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), Identity(), primary_key=True),
        Column("submitted_at", Double, nullable=False),
        Column("job", LargeBinary, nullable=False),
    )
    op.create_table(
        "replaceable",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        Column("slot", Text, nullable=False),
        Column("submitted_at", Double, nullable=False),
        Column("tiebreak", BigInteger, nullable=False),
    )
    op.create_index(
        "replaceable_by_slot", "replaceable", ["slot", "submitted_at", "tiebreak", "job"]
    )
    op.create_table(
        "erased_keys",
        Column("hash", Text, primary_key=True),
        Column("erased_at", Double, nullable=False),
    )
    op.create_table(
        "erased_lanes",
        Column("hash", Text, primary_key=True),
        Column("pace", Text, nullable=False),
    )
    op.create_index("erased_keys_by_time", "erased_keys", ["erased_at"])
    op.create_index("lanes_by_key", "lanes", [KeyOf(column("name"))])
    op.create_index("queues_by_key", "queues", [KeyOf(column("lane"))])
    op.add_column("runs", required("erased", BigInteger, 0))
