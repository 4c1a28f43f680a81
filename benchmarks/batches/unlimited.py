"""Records a second against an API with no limit, from typing the command to its exit."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.batches.senders import HERE, TARGET, bullmq
from benchmarks.harness import folder_with_users, free_port, get_json, paceline, print_table, server
from benchmarks.peers.environment import node_peers, program, redis
from benchmarks.throughput.measure import Rate, children_cpu_s, median_of

RECORDS = round(60_000 * float(os.environ.get("BENCHMARK_SCALE", "1")))


def main() -> None:
    node_peers()
    rates = median_of(
        {
            "BullMQ, one record a call": lambda: _measure(_with_bullmq),
            "`paceline send`, 100 a call": lambda: _measure(_with_paceline),
        }
    )
    peer = next(iter(rates.values()))
    rows = (
        (name, f"{per_s:,.0f}", f"{per_s / peer.per_s:.2f}", f"{cpu_ms:.3f}")
        for name, (_, per_s, cpu_ms) in rates.items()
    )
    print_table((f"{RECORDS:,} records", "records/s", "times BullMQ", "CPU ms per record"), rows)


def _measure(sender: Callable[[Path, str], float]) -> Rate:
    port = free_port()
    api = server([program("node"), HERE / "batch_api.js", port], port)
    with api, folder_with_users(RECORDS) as folder:
        url, cpu_before = f"http://127.0.0.1:{port}", children_cpu_s()
        took_s = sender(folder, url)
        if (count := get_json(f"{url}/count")) != RECORDS:
            raise RuntimeError(f"the API took {count} of {RECORDS} records")
        return Rate(RECORDS, RECORDS / took_s, 1000 * (children_cpu_s() - cpu_before) / RECORDS)


def _with_paceline(folder: Path, url: str) -> float:
    (folder / "paceline.toml").write_text(TARGET.format(url=f"{url}/batch"))
    started = time.monotonic()
    paceline(folder, "send", "users.jsonl", "--to", "users")
    return time.monotonic() - started


def _with_bullmq(folder: Path, url: str) -> float:
    with redis() as redis_url:
        started = time.monotonic()
        bullmq(folder, redis_url, url)
        return time.monotonic() - started
