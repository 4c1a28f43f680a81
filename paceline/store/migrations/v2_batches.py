"""Adds what batches need to the tables of schema version 1."""

from alembic.operations import Operations
from sqlalchemy import Column, Text, text

_BOUND = text("batch IS NOT NULL AND wake_at IS NOT NULL")


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("batch", Text))
    op.add_column("queues", Column("sizing", Text))
    op.create_index("jobs_bound", "jobs", ["batch"], sqlite_where=_BOUND, postgresql_where=_BOUND)
