"""The names that users give to targets, quotas, groups and schedules."""

import re
from typing import Final

NAME: Final = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


def not_a_name(found: str) -> str:
    return f"expected a name of letters, digits, '-', '_' and '.', found {found[:120]!r}"
