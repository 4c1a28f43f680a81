"""Adds what calls have cost, and the budgets of runs."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

from paceline.store.schema.base import required


def upgrade(op: Operations) -> None:
    op.add_column("queues", required("spent_tokens", Double, 0))
    op.add_column("queues", required("spent_money", Double, 0))
    op.add_column("queues", required("over_budget", Boolean, "false"))
    op.create_table("budgets", Column("run", Text, primary_key=True), required("state", Text))
    op.create_table(
        "reservations",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        required("run", Text),
        required("tokens", Double),
        required("money", Double),
        required("polling", Boolean),
    )
    op.create_index("reservations_by_run", "reservations", ["run"])
