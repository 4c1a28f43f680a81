"""Takes the tables of jobs from schema version 1 to 2."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text, text

from paceline.store.schema.base import required


def upgrade(op: Operations) -> None:
    op.add_column("jobs", Column("strikes", Text))
    op.add_column("jobs", Column("blamed", Text))
    op.add_column("jobs", Column("step", Text))
    op.add_column("jobs", required("accepted", Boolean, "false"))
    op.add_column("jobs", Column("doubted_call", Integer))
    op.add_column("jobs", required("unanswered", Boolean, "false"))
    op.add_column("jobs", required("gives_way", Boolean, "false"))
    op.add_column("jobs", Column("original", Text))
    # Where that is certain: the only call of an uncertain job.
    op.execute("UPDATE jobs SET doubted_call = 1 WHERE uncertain AND calls = 1")
    op.add_column("queues", Column("step", Text))
    op.create_table(
        "permits",
        Column("token", Text, primary_key=True),
        Column("lane", Text, nullable=False),
        Column("jobs", Integer, nullable=False),
        Column("expires_at", Double, nullable=False),
        Column("permit", Text, nullable=False),
        Column("host", Text),
        Column("started_ms", BigInteger),
    )
    op.create_index("permits_by_lane", "permits", ["lane"])
    shared = text("host IS NOT NULL")
    op.create_index(
        "permits_by_host", "permits", ["host"], sqlite_where=shared, postgresql_where=shared
    )
    # Jobs that were claimed together share a token, so only one of their permits gets a row. The
    # others stay spent, and their calls still count as in flight.
    op.execute(
        "INSERT INTO permits (token, lane, jobs, expires_at, permit) "
        "SELECT token, min(lane), 1, max(lease_until), min(permit) "
        "FROM jobs JOIN queues ON queues.id = queue_id "
        "WHERE state = 'running' AND permit IS NOT NULL GROUP BY token"
    )
    op.create_table(
        "shared_holds",
        Column("name", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("ramp", Text),
    )
