"""Live calls: real SDKs at an untold limit, what pacing adds, and the wait beside a backlog."""

import sys
from collections.abc import Callable
from functools import partial

from benchmarks.live import backlog, limited, overhead

PARTS: dict[str, Callable[[], None]] = {
    "headers": partial(limited.main, headers=True),
    "silent": partial(limited.main, headers=False),
    "overhead": overhead.print_delays,
    "rate": overhead.print_rates,
    "backlog": backlog.main,
}


def main(*names: str) -> None:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"unknown part {', '.join(unknown)}; there are: {', '.join(PARTS)}")
    for name in names or PARTS:
        PARTS[name]()
        print()
