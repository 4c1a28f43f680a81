"""The list of all operations, from which the REST API and its description are built."""

from typing import Any

from paceline.operations import (
    fetches,
    jobs,
    keys,
    lanes,
    permits,
    runs,
    schedules,
    spending,
    tokens,
    workers,
)
from paceline.operations.operation import Operation


def all_operations() -> list[Operation[..., Any]]:
    modules = (jobs, keys, lanes, permits, runs, fetches, spending, schedules, workers, tokens)
    found = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in found if isinstance(value, Operation)))
