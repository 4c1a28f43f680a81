"""What belongs to a key whatever the quota: its pause, and the indexes that find its lanes."""

from typing import Any

from sqlalchemy import Column, Index, Table, Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from paceline.store.schema.base import metadata
from paceline.store.schema.jobs import lanes, queues

paused_keys = Table("paused_keys", metadata, Column("key", Text, primary_key=True))


class KeyOf(FunctionElement[str]):
    """The key in a lane's name: all that follows the first slash."""

    type = Text()
    inherit_cache = True


@compiles(KeyOf)
def _key_of(element: KeyOf, compiler: SQLCompiler, **options: Any) -> str:
    lane = compiler.process(element.clauses, **options)
    find = "strpos" if compiler.dialect.name == "postgresql" else "instr"
    return f"substr({lane}, {find}({lane} || '/', '/') + 1)"


Index("lanes_by_key", KeyOf(lanes.c.name))
Index("queues_by_key", KeyOf(queues.c.lane))
