"""Large files: queueing the rows, the wait for the first call, and writing the results.

`python -m benchmarks.files ROWS` runs it at another size.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import PACELINE, demo_api, get_json, print_table, user
from benchmarks.processes import run_measured

ROWS = 200_000


def write_export(path: Path, count: int) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow([*user(0), "city", "postcode", "note"])
        rows.writerows(
            [*user(n).values(), "São Paulo", f"{n % 99_999:05}", "Met in May, call back" * (n % 2)]
            for n in range(count)
        )


def measure(folder: Path, *arguments: str) -> tuple[str, str, str]:
    """Time, CPU time and peak memory."""
    used = run_measured([PACELINE, *arguments], folder)
    return f"{used.seconds:.1f} s", f"{used.cpu_s:.1f} s", f"{used.peak_mb:.0f} MB"


def first_call_s(folder: Path, file: Path) -> float:
    """From the end of the check, which `send` announces for a large file."""
    with demo_api("--limit", 1000) as api:
        command = [PACELINE, "send", str(file), "--to", f"{api}/create-user"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as sending:
            assert sending.stderr is not None
            next(line for line in sending.stderr if line.startswith("Checked"))
            checked_at = time.time()
            while not (called_at := get_json(f"{api}/users")["first_call_at"]):
                if sending.poll() is not None:
                    raise RuntimeError(f"paceline send ended: {sending.stderr.read()}")
                time.sleep(0.2)
            sending.terminate()
            sending.communicate()
    return float(called_at) - checked_at


def rows(folder: Path, count: int) -> Iterator[tuple[str, ...]]:
    write_export(file := folder / "users.csv", count)
    send = ("send", file.name, "--to", "http://127.0.0.1/users")
    yield "`send --dry-run`", *measure(folder, *send, "--dry-run")
    yield "`send --no-wait`", *measure(folder, *send, "--no-wait")
    yield "`results`", *measure(folder, "results", "--output", "results.jsonl")
    (fresh := folder / "fresh").mkdir()
    yield "`send`, from checked to the first call", f"{first_call_s(fresh, file):.2f} s", "", ""


def main(count: int = ROWS) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = (f"{count:,} rows of CSV", "time", "CPU", "peak memory")
        print_table(header, rows(Path(scratch), count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
