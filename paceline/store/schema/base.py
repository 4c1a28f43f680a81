"""What all the tables share."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, text

metadata = MetaData()

# SQLite numbers rows by itself only for a primary key spelled INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")


def required(name: str, kind: Any, default: object = None, key: str | None = None) -> Column[Any]:
    """`key` is the column's name in the code, where that differs from its stored name."""
    server_default = None if default is None else text(str(default))
    return Column(name, kind, key=key, nullable=False, server_default=server_default)


def partial_index(name: str, *columns: Any, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


schema_version = Table(
    "paceline_schema",
    metadata,
    required("version", Integer),
    # The oldest version whose code still works with these tables, so upgrades can roll.
    required("oldest_reader", Integer),
)
