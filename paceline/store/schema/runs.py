"""Runs, and which job stands for each of their rows."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Table, Text

from paceline.store.schema.base import metadata, required

# Columns without a comment are described by the fields of jobs.runs.Run.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    required("number", BigInteger),
    required("target", Text),
    required("source", Text),
    required("content_digest", Text),
    required("shape_digest", Text),
    required("total", BigInteger),
    required("again", Boolean),
    required("columns", JSON),
    required("tabular", Boolean),
    required("command", Text),
    required("private", Boolean, "false"),
    required("cancelled", Boolean, "false"),
    required("recorded", BigInteger, 0),
    required("new", BigInteger, 0),
    required("changed", BigInteger, 0),
    required("carried", BigInteger, 0),
    required("earlier_versions", BigInteger, 0),
    required("created_at", Double),
    Column("seen_at", Double),
    required("partial", Boolean, "false"),
    required("stale_through", BigInteger, 0),
    # Recorded by a release that rounded a workbook's numbers as the sheet showed them.
    required("rounded", Boolean, "true"),
    # Hidden, with its rows gone. Its jobs still need its number and shape to be recognised.
    required("deleted", Boolean, "false"),
    # How many of its rows the pruning that is under way has passed.
    required("pruned", BigInteger, 0),
    # Pruning looks at the run `keep_finished` after this time. Null once it is pruned.
    Column("active_at", Double, server_default="0"),
    # How many of its rows were erased with their key. Their positions are left as gaps.
    required("erased", BigInteger, 0),
    Index("runs_by_target", "target", "number", unique=True),
)

run_rows = Table(
    "run_rows",
    metadata,
    Column("run", Text, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    required("job", BigInteger),
    sqlite_with_rowid=False,
)

# What a row's job is recognised by, where its id and digest are not enough. See runs/matching.py.
row_versions = Table(
    "row_versions",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("record", Text),
    required("fingerprint", Text),
    Index("row_versions_by_record", "record", "job"),
    sqlite_with_rowid=False,
)
