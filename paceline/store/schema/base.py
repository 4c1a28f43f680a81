"""What all the tables share."""

from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Index, Integer, MetaData, Table, event, text

metadata = MetaData()

# SQLite numbers rows by itself only for a primary key spelled INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")


def required(name: str, kind: Any, default: object = None, key: str | None = None) -> Column[Any]:
    """`key` is the column's name in the code, where that differs from its stored name."""
    server_default = None if default is None else text(str(default))
    return Column(name, kind, key=key, nullable=False, server_default=server_default)


def partial_index(name: str, *columns: Any, where: str, unique: bool = False) -> Index:
    """Its condition is added as it is created, since naming a dialect imports it, which is slow."""

    def add_condition(index: Index, connection: Connection, **_: Any) -> None:
        index.dialect_kwargs[f"{connection.dialect.name}_where"] = text(where)

    index = Index(name, *columns, unique=unique)
    event.listen(index, "before_create", add_condition)
    return index


schema_version = Table(
    "paceline_schema",
    metadata,
    required("version", Integer),
    # The oldest version whose code still works with these tables, so upgrades can roll.
    required("oldest_reader", Integer),
)
