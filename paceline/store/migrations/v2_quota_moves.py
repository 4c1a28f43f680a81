"""Lets a queue move to another quota's lane, in schema version 2."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, Text, text


def upgrade(op: Operations) -> None:
    op.create_table(
        "target_quotas",
        Column("target", Text, primary_key=True),
        Column("quota", Text, nullable=False),
        Column("confirmed_at", Double, nullable=False),
    )
    op.create_index("targets_by_quota", "target_quotas", ["quota"])
    op.add_column("queues", Column("former_quotas", Text))
    op.add_column("queues", Column("moved_at", Double))
    op.drop_index("queues_by_lane", "queues")
    identity = ["lane", "target", "run"]
    unmoved = text("moved_at IS NULL")
    op.create_index("queues_by_lane", "queues", identity)
    op.create_index(
        "queues_once",
        "queues",
        identity,
        unique=True,
        sqlite_where=unmoved,
        postgresql_where=unmoved,
    )
