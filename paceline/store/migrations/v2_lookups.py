"""Adds the mark by which a run's equal lookups find the one that makes their call."""

from alembic.operations import Operations
from sqlalchemy import Column, Text, text

_MARKED = text("lookup IS NOT NULL")


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("lookup", Text))
    op.create_index(
        "jobs_by_lookup", "jobs", ["lookup"], sqlite_where=_MARKED, postgresql_where=_MARKED
    )
