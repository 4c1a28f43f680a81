"""Takes the tables of runs from schema version 1 to 2."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

from paceline.store.schema.base import required


def upgrade(op: Operations) -> None:
    for column in (
        required("partial", Boolean, "false"),
        required("stale_through", BigInteger, 0),
        required("rounded", Boolean, "true"),
        required("deleted", Boolean, "false"),
        required("pruned", BigInteger, 0),
        required("earlier_versions", BigInteger, 0),
        Column("active_at", Double, server_default="0"),
    ):
        op.add_column("runs", column)
    # Version 1 kept results for good, so only `runs delete` removes the ones that it stored.
    op.execute("UPDATE runs SET active_at = NULL")
    op.execute("UPDATE runs SET stale_through = number - 1 WHERE again")
    op.execute("""UPDATE runs SET partial = true WHERE command LIKE '%"first"\\:%'""")
    op.create_table(
        "row_versions",
        Column("job", BigInteger, primary_key=True, autoincrement=False),
        Column("record", Text),
        required("fingerprint", Text),
        sqlite_with_rowid=False,
    )
    op.create_index("row_versions_by_record", "row_versions", ["record", "job"])
