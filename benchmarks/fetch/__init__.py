"""`paceline fetch` against real servers behind nginx: exports, kills, children and memory."""

import argparse
from collections.abc import Sequence

from benchmarks.fetch import children, exports, kills, memory

_PARTS = {
    "exports": exports.main,
    "kills": kills.main,
    "children": children.main,
    "memory": memory.main,
}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fetch", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=_PARTS, default=_PARTS)
    for name in parser.parse_args(arguments).part:
        _PARTS[name]()
        print()
