"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them."""

import subprocess
import sys
import time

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
_RUN = "import importlib, sys; importlib.import_module(sys.argv.pop()).main()"


def main() -> None:
    wanted = sys.argv[1:] or NAMES
    if unknown := set(wanted) - set(NAMES):
        sys.exit(f"unknown benchmark {', '.join(unknown)}; there are: {', '.join(NAMES)}")
    compile_checkout()
    if failed := [name for name in wanted if not _passes(name)]:
        sys.exit(f"\nThese benchmarks failed: {', '.join(failed)}")


def _passes(name: str) -> bool:
    """Runs one benchmark in a process of its own, so that it can neither stop nor skew the next."""
    print(f"\n## {name}\n", flush=True)
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-c", _RUN, f"benchmarks.{name}"], check=False)
    print(f"\n({name} took {time.monotonic() - started:.0f} s)", flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    main()
