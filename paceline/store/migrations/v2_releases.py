"""Adds the table of task outlines, in schema version 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Text


def upgrade(op: Operations) -> None:
    op.create_table(
        "task_outlines",
        Column("upload", Text, primary_key=True),
        Column("tasks", Text, nullable=False),
    )
