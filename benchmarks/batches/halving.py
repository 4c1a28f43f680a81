"""Calls for each job, against an API that refuses a whole batch of 100 for one bad row."""

from random import Random
from typing import Any

from benchmarks.api import Api, Call
from benchmarks.batches.senders import TARGET, send
from benchmarks.harness import folder_with_users, print_table

_CASES = ((0.0, 20_000), (0.001, 20_000), (0.01, 20_000), (0.05, 10_000), (0.2, 5_000))


def main() -> None:
    rows = ((f"{share:.1%}", f"{jobs:,}", f"{_run(share, jobs):.3f}") for share, jobs in _CASES)
    print_table(("bad rows", "jobs", "calls a job"), rows)


def _run(share: float, jobs: int) -> float:
    bad = set(Random(1).sample(range(jobs), round(share * jobs)))
    stored: list[int] = []

    def respond(call: Call) -> tuple[int, Any]:
        ids = [item["id"] for item in call.json["items"]]
        if not bad.isdisjoint(ids):
            return 400, {"error": "a row is invalid"}
        stored.extend(ids)
        return 200, {"results": [{"id": each} for each in ids]}

    with Api() as api, folder_with_users(jobs) as folder:
        api.respond = respond
        delivered = send(folder, TARGET.format(url=api.url))
    if not sorted(stored) == sorted(delivered) == sorted(set(range(jobs)) - bad):
        raise RuntimeError("not every good row was stored once, and reported as that")
    return len(api.calls) / jobs
