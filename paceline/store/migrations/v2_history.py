"""Adds a job's message and correction, and what each of its calls was for."""

from alembic.operations import Operations
from sqlalchemy import Boolean, Column, Integer, Text, text

from paceline.store.schema.base import required

_GROUPED = ["target", "cause", "message", "seq", "queue_id", "finished_at", "created_at"]
_INDEXES = {
    "jobs_by_message": ([*_GROUPED, "state", "message_call", "calls"], "="),
    "jobs_without_message": (["seq"], "<>"),
}


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("message", Text))
    op.add_column("jobs", required("message_call", Integer, -1))
    op.add_column("jobs", Column("corrected_after", Integer))
    op.add_column("calls", Column("step", Text))
    op.add_column("calls", Column("poll", Boolean))
    op.add_column("calls", Column("batch_size", Integer))
    for name, (columns, comparison) in _INDEXES.items():
        where = text(f"state || '' = 'dead' AND message_call {comparison} calls")
        op.create_index(name, "jobs", columns, sqlite_where=where, postgresql_where=where)
