"""The indexes that find a key's lanes and queues, whatever their quota."""

from typing import Any

from sqlalchemy import Index, Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from paceline.store.schema.jobs import lanes, queues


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
