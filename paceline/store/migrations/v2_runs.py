"""Takes the tables of runs from schema version 1 to 2."""

from alembic.operations import Operations


def upgrade(op: Operations) -> None:
    pass
