"""What batches gain: against a real limited server, with bad rows, and with no limit."""

import argparse
from collections.abc import Sequence

from benchmarks.batches import halving, kinto, unlimited

_PARTS = {"kinto": kinto.main, "halving": halving.main, "unlimited": unlimited.main}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.batches", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=_PARTS, default=_PARTS)
    for name in parser.parse_args(arguments).part:
        _PARTS[name]()
        print()
