"""Pacing through the whole pipeline, beside other queues. No sender is told the limit.

`python -m benchmarks.pacing [PART ...] [--only TEXT]` runs some of it.
"""

import argparse
from collections.abc import Callable, Sequence

from benchmarks.pacing import lanes, limited, servers, unlimited
from benchmarks.peers.environment import node_peers

PARTS: dict[str, Callable[[str], None]] = {
    "limiters": limited.alone,
    "peers": limited.beside_peers,
    "hops": limited.with_slow_hops,
    "changes": limited.changes,
    "small": limited.small_limits,
    "unfriendly": servers.unfriendly,
    "keys": servers.many_keys,
    "servers": servers.small_limits,
    "ramp": unlimited.ramp,
    "flaky": unlimited.flaky,
    "lanes": lanes.fairness,
}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pacing", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name has TEXT")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {', '.join(unknown)}; there are: {', '.join(PARTS)}")
    node_peers()
    # The table of peers has all that `limiters` shows.
    for part in options.parts or [part for part in PARTS if part != "limiters"]:
        print(f"\n### {part}\n\n{PARTS[part].__doc__}\n", flush=True)
        PARTS[part](options.only)
