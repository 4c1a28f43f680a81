"""Brings a database to the current schema. The first process of a new version does it."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Final, NamedTuple

from sqlalchemy import Connection, func, insert, inspect, select, update

from paceline.base.errors import ConfigError
from paceline.store.schema import (
    metadata,
    schema_version,
)

_ADVISORY_LOCK: Final = 0x706163656C696E65  # "paceline"


class Migration(NamedTuple):
    apply: Callable[[Connection], None]
    oldest_reader: int
    """The oldest version whose code keeps working afterwards. Adding things keeps it low."""


def _to_version_2(connection: Connection) -> None:
    """Runs each `v2_*` module of this folder, in the order of their names."""
    # Alembic is slow to import, and only an upgrade needs it.
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    op = Operations(MigrationContext.configure(connection))
    for module in iter_modules(__path__):
        if module.name.startswith("v2_"):
            import_module(f"{__name__}.{module.name}").upgrade(op)


MIGRATIONS: Final[Sequence[Migration]] = (Migration(_to_version_2, oldest_reader=1),)
"""The first takes version 1 to 2, and so on. An empty database skips them."""


def is_current(connection: Connection, migrations: Sequence[Migration] = MIGRATIONS) -> bool:
    ours = len(migrations) + 1
    if not inspect(connection).has_table(schema_version.name):
        _check_may_create(connection)
        return False
    stored = connection.execute(select(schema_version)).one()
    if stored.oldest_reader > ours:
        raise ConfigError(
            f"the store has schema version {stored.version}, and this Paceline reads up to "
            f"{ours}; upgrade Paceline"
        )
    return bool(stored.version >= ours)


def _check_may_create(connection: Connection) -> None:
    if connection.dialect.name != "postgresql":
        return
    schema = func.current_schema()
    name, allowed = connection.execute(
        select(schema, func.has_schema_privilege(schema, "CREATE"))
    ).one()
    if not allowed:
        problem = (
            f"its role may not create tables in the schema {name}"
            if name
            else "its search_path names no schema that exists and that its role may use"
        )
        raise ConfigError(
            f"PACELINE_DATABASE_URL: {problem}; give the role a schema of its own, with "
            "CREATE SCHEMA name AUTHORIZATION role"
        )


def migrate(connection: Connection, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Needs a write transaction, which makes the whole upgrade atomic."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if is_current(connection, migrations):
        return
    stamp = {
        "version": len(migrations) + 1,
        "oldest_reader": max((step.oldest_reader for step in migrations), default=1),
    }
    existing = set(inspect(connection).get_table_names())
    if schema_version.name in existing:
        version = connection.execute(select(schema_version.c.version)).scalar_one()
        for step in migrations[version - 1 :]:
            step.apply(connection)
        connection.execute(update(schema_version).values(stamp))
        return
    if taken := sorted(existing & metadata.tables.keys()):
        raise ConfigError(
            f"the database already has another program's tables named {', '.join(taken)}; "
            "give Paceline a database or schema of its own"
        )
    metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(schema_version).values(stamp))
