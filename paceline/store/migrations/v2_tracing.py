"""Adds a job's trace context to schema version 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Text


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("trace", Text))
