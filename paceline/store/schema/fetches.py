"""Fetches, their pages, and the marks that they leave."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Table, Text

from paceline.store.schema.base import metadata, partial_index, required

# A job that stands for a whole fetch. It makes no call, and ends when its pages have.
fetches = Table(
    "fetches",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    # Shared by the fetches that make the same request, and so pass a mark on.
    Column("series", Text),
    # The marks that it started from and reached, as JSON.
    Column("since", Text),
    Column("mark", Text),
    # `paceline fetch` has yet to write its records. Until then, its mark does not count.
    required("unwritten", Boolean, "false"),
    required("pages", BigInteger, 0),
    required("records", BigInteger, 0),
    # The job of the page that made it fail.
    Column("failed", BigInteger),
)

UNSETTLED = "unsettled"

# One row for each job of a fetch.
pages = Table(
    "pages",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    required("root", BigInteger),
    # Digits that sort the fetch's pages in the API's order. See jobs/fetches.py.
    required("position", Text),
    # Whether its records are the fetch's output, and not only the parents of that.
    required("is_output", Boolean),
    # It has yet to succeed, be counted, and get its children. A job that only delivers a record
    # is settled by its death too.
    required("unsettled", Boolean),
    # Hashes of its request and of its records, which no other page of its list may share.
    # A job that only delivers a record has neither.
    Column("address", Text),
    Column("fingerprint", Text),
    Column("count", BigInteger),
    Column("inferred", Text),
    # JSON Lines.
    Column("records", LargeBinary),
    # Hashes of the records' ids, in a list that is read by position. See replies/pages/names.py.
    Column("names", LargeBinary),
    Index("pages_in_order", "root", "position", unique=True),
    Index("pages_by_address", "address"),
    Index("pages_by_fingerprint", "fingerprint"),
    partial_index("pages_unsettled", "root", where=UNSETTLED),
)

# Where the last complete fetch of each series got to.
marks = Table(
    "marks",
    metadata,
    Column("series", Text, primary_key=True),
    required("key", Text),
    required("root", BigInteger),
    required("mark", Text),
)
