"""Adds the time until which new jobs of a busy queue wake no runner."""

from alembic.operations import Operations
from sqlalchemy import Column, Double


def upgrade(op: Operations) -> None:
    op.add_column("queues", Column("gathers_until", Double))
