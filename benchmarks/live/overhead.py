"""What pacing adds to a call, and how many calls a second it allows, at an API with no limit."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.harness import PACELINE, free_port, print_table, server
from benchmarks.live.callers import Call, with_adapter, with_requests
from benchmarks.live.fleet import PROCESSES, fleet
from benchmarks.peers.environment import open_api
from paceline.live import hub

_SPACINGS = (("one after another", 0.0, 1000), ("10 ms apart", 0.01, 200), ("0.1 s apart", 0.1, 40))
_FLEET_CALLS = 16_000


def timed_ms(call: Call, gap_s: float) -> float:
    time.sleep(gap_s)
    began_at = time.perf_counter()
    call()
    return (time.perf_counter() - began_at) * 1000


def delays(url: str, store: str, env: dict[str, str]) -> Iterator[tuple[object, ...]]:
    with mock.patch.dict(os.environ, env):
        plain, paced = with_requests(url), with_adapter(url)
        for _ in range(20):
            plain()
            paced()
        for name, gap_s, calls in _SPACINGS:
            plain_ms = median(timed_ms(plain, gap_s) for _ in range(calls))
            with mock.patch.object(hub, "take_permits", wraps=vars(hub)["take_permits"]) as asked:
                paced_ms = median(timed_ms(paced, gap_s) for _ in range(calls))
            waited_for = sum(bool(each.args[1].wants) for each in asked.call_args_list)
            trips = f"{waited_for / calls:.2f}", f"{asked.call_count / calls:.2f}"
            yield store, name, f"{plain_ms:.2f} ms", f"{paced_ms - plain_ms:.2f} ms", *trips
        time.sleep(0.2)  # For the last report.


def all_delays(url: str) -> Iterator[tuple[object, ...]]:
    with TemporaryDirectory() as folder:
        yield from delays(url, "SQLite", {"PACELINE_FOLDER": folder})
        port, token = free_port(), {"PACELINE_TOKEN": secrets.token_hex(32)}
        with server([PACELINE, "serve", "--port", port], port, Path(folder), os.environ | token):
            yield from delays(
                url, "a service", token | {"PACELINE_URL": f"http://127.0.0.1:{port}"}
            )


def rate(url: str, client: str) -> tuple[str, str]:
    with fleet([sys.executable], client, url, _FLEET_CALLS, warm_up=20) as callers:
        callers.wait_until_ready()
        callers.start()
        errors, seconds, cpu_s = callers.wait()
    per_s = f"{errors} errors" if errors else f"{_FLEET_CALLS / seconds:,.0f}"
    return per_s, f"{cpu_s / _FLEET_CALLS * 1000:.2f} ms"


def print_delays() -> None:
    header = "store", "calls", "unpaced", "added", "round trips waited for", "all round trips"
    with open_api() as url:
        print_table(header, all_delays(url))


def print_rates() -> None:
    clients = {
        "permit": "`permit` and `report` alone",
        "paced_connection": "http.client with `permit`",
        "connection": "http.client, unpaced",
        "adapter": "requests with the adapter",
        "requests": "requests, unpaced",
    }
    with open_api() as url:
        rates = ((name, *rate(url, client)) for client, name in clients.items())
        print_table((f"{PROCESSES} processes", "calls a second", "CPU a call"), rates)
