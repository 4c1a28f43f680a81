"""Adds the table of replicas, in schema version 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Integer, Text


def upgrade(op: Operations) -> None:
    op.create_table(
        "replicas",
        Column("name", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("version", Text, nullable=False),
        Column("in_flight", Integer, nullable=False),
        Column("started_at", Double, nullable=False),
        Column("seen_at", Double, nullable=False),
    )
