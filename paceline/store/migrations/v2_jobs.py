"""Takes the tables of jobs from schema version 1 to 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Text


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("strikes", Text))
    op.add_column("jobs", Column("blamed", Text))
