"""The time and peak memory of `fetch` as the number of records grows."""

from collections.abc import Sequence
from typing import Any

from benchmarks.api import Api, Call
from benchmarks.harness import PACELINE, folder_with_users, print_table, user
from benchmarks.processes import run_measured

PAGE = 1000


def main() -> None:
    cases = ((100_000, "out.jsonl"), (1_000_000, "out.jsonl"), (1_000_000, "out.csv"))
    print_table(("records", "file", "seconds", "peak MB"), (_run(*case) for case in cases))


def _run(count: int, output: str) -> Sequence[object]:
    def respond(call: Call) -> tuple[int, Any]:
        start = int(call.path.partition("=")[2])
        following = f"/users?at={start + PAGE}" if start + PAGE < count else None
        return 200, {"data": list(map(user, range(start, start + PAGE))), "next": following}

    with Api() as api, folder_with_users(0) as folder:
        api.respond = respond
        used = run_measured([PACELINE, "fetch", f"{api.url}/users?at=0", "-o", output], folder)
        with (folder / output).open() as file:
            if (lines := sum(1 for _ in file) - output.endswith(".csv")) != count:
                raise RuntimeError(f"{output} has {lines:,} records of {count:,}")
    return f"{count:,}", output, f"{used.seconds:.1f}", f"{used.peak_mb:.0f}"
