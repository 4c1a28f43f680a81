"""Adds the headers of a reply, which `--pick` can read."""

from alembic.operations import Operations
from sqlalchemy import Column, Text


def upgrade(op: Operations) -> None:
    op.add_column("calls", Column("headers", Text))
