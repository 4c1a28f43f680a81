"""Adds what schema version 2 keeps for operators and for live calls."""

from alembic.operations import Operations
from sqlalchemy import Boolean, Column, Double, Text


def upgrade(op: Operations) -> None:
    op.add_column("lanes", Column("keys_paused", Boolean))
    op.add_column("lanes", Column("keys_limits", Text))
    op.add_column("lanes", Column("live", Text))
    op.add_column("lanes", Column("live_at", Double))
    op.add_column("lanes", Column("failing_at", Double))
    op.create_table("paused_keys", Column("key", Text, primary_key=True))
