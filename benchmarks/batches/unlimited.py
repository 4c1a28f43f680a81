"""Records a second against an API with no limit, from typing the command to its exit."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import harness
from benchmarks.batches.senders import HERE, TARGET, bullmq
from benchmarks.harness import folder_with_users, free_port, get_json, print_table, server
from benchmarks.peers.environment import node_peers, program, redis
from benchmarks.throughput.measure import Rate, children_cpu_s, median_of

RECORDS = round(60_000 * float(os.environ.get("BENCHMARK_SCALE", "1")))
_SINGLY = '[targets.users]\nurl = "{url}"'

Sender = Callable[[Path, str, Path], float]
"""Takes the folder, the API's URL and its certificate, and returns the seconds that it took."""


def main() -> None:
    node_peers()
    senders: dict[str, Sender] = {
        "BullMQ, one record a call": _with_bullmq,
        "`paceline send`, one a call": partial(_with_paceline, _SINGLY, ""),
        "`paceline send`, 100 a call": partial(_with_paceline, TARGET, "/batch"),
    }
    rows = []
    for scheme in ("http", "https"):
        rates = median_of({name: partial(_measure, one, scheme) for name, one in senders.items()})
        peer = next(iter(rates.values()))
        for name, (_, per_s, cpu_ms) in rates.items():
            rows.append(
                (name, scheme, f"{per_s:,.0f}", f"{per_s / peer.per_s:.2f}", f"{cpu_ms:.3f}")
            )
    header = (f"{RECORDS:,} records", "over", "records/s", "times BullMQ", "CPU ms per record")
    print_table(header, rows)


def _measure(sender: Sender, scheme: str) -> Rate:
    ports = {"http": free_port(), "https": free_port()}
    with folder_with_users(RECORDS) as folder:
        certificate, key = harness.make_certificate(folder)
        command = [program("node"), HERE / "batch_api.js", *ports.values(), certificate, key]
        with server(command, ports["http"]):
            cpu_before = children_cpu_s()
            took_s = sender(folder, f"{scheme}://127.0.0.1:{ports[scheme]}", certificate)
            cpu_s = children_cpu_s() - cpu_before
            if (count := get_json(f"http://127.0.0.1:{ports['http']}/count")) != RECORDS:
                raise RuntimeError(f"the API took {count} of {RECORDS} records")
    return Rate(RECORDS, RECORDS / took_s, 1000 * cpu_s / RECORDS)


def _with_paceline(target: str, path: str, folder: Path, url: str, certificate: Path) -> float:
    (folder / "paceline.toml").write_text(target.format(url=url + path))
    env, started = os.environ | {"REQUESTS_CA_BUNDLE": str(certificate)}, time.monotonic()
    harness.paceline(folder, "send", "users.jsonl", "--to", "users", env=env)
    return time.monotonic() - started


def _with_bullmq(folder: Path, url: str, certificate: Path) -> float:
    with redis() as redis_url:
        started = time.monotonic()
        bullmq(folder, redis_url, url, NODE_EXTRA_CA_CERTS=str(certificate))
        return time.monotonic() - started
