"""Takes the tables of tokens from schema version 1 to 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Text


def upgrade(op: Operations) -> None:
    op.create_table(
        "sign_in_links",
        Column("hash", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
    )
