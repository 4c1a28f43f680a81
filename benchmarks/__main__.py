"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them."""

import importlib
import sys

from benchmarks.bytecode import compile_checkout

NAMES = (
    "startup",
    "limits",
    "pacing",
    "throughput",
    "live",
    "batches",
    "distance",
    "files",
    "sheets",
    "fetch",
    "store",
    "schedules",
    "tenants",
    "workers",
    "wake_ups",
    "faults",
    "burst",
)


def main() -> None:
    wanted = sys.argv[1:] or NAMES
    if unknown := set(wanted) - set(NAMES):
        sys.exit(f"unknown benchmark {', '.join(unknown)}; there are: {', '.join(NAMES)}")
    compile_checkout()
    for name in wanted:
        print(f"\n## {name}\n", flush=True)
        importlib.import_module(f"benchmarks.{name}").main()


if __name__ == "__main__":
    main()
