"""Adds the tables of fetches."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, LargeBinary, Text, text

from paceline.store.schema.base import required


def upgrade(op: Operations) -> None:
    op.create_table(
        "fetches",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        Column("series", Text),
        Column("since", Text),
        Column("mark", Text),
        required("unwritten", Boolean, "false"),
        required("pages", BigInteger, 0),
        required("records", BigInteger, 0),
        Column("failed", BigInteger),
    )
    op.create_table(
        "pages",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        required("root", BigInteger),
        required("position", Text),
        required("is_output", Boolean),
        required("unsettled", Boolean),
        Column("address", Text),
        Column("fingerprint", Text),
        Column("count", BigInteger),
        Column("inferred", Text),
        Column("records", LargeBinary),
        Column("names", LargeBinary),
    )
    op.create_index("pages_in_order", "pages", ["root", "position"], unique=True)
    op.create_index("pages_by_address", "pages", ["address"])
    op.create_index("pages_by_fingerprint", "pages", ["fingerprint"])
    only = text("unsettled")
    op.create_index("pages_unsettled", "pages", ["root"], sqlite_where=only, postgresql_where=only)
    op.create_table(
        "marks",
        Column("series", Text, primary_key=True),
        required("key", Text),
        required("root", BigInteger),
        required("mark", Text),
    )
