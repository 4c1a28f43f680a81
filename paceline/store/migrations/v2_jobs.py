"""Takes the tables of jobs from schema version 1 to 2."""

from alembic.operations import Operations


def upgrade(op: Operations) -> None:
    pass
