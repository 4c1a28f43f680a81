"""A slow API, an idle lane, an idle stack and a cold function."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import folder_with_users, get_json, paceline, print_table
from benchmarks.peers.environment import open_api
from benchmarks.processes import cpu_s
from benchmarks.throughput.measure import wait_for_calls
from benchmarks.throughput.ours import produce, up

IDLE_S = 60


def slow_api() -> str:
    jobs = 10_000
    with open_api(latency_s=1) as api, folder_with_users(jobs) as folder:
        paceline(folder, "send", "users.jsonl", "--to", api, "--concurrency", 500)
        arrivals = get_json(f"{api}/stats")["arrivals"]
    second_half = arrivals[jobs // 2 :]
    # Calls come in waves, so the last second counts whole.
    per_s = len(second_half) / (int(second_half[-1] - second_half[0]) + 1)
    ramp_s = next(at for at, later in zip(arrivals, arrivals[450:], strict=False) if later < at + 1)
    return f"{per_s:.0f} jobs/s, after a ramp of {ramp_s - arrivals[0]:.0f} s"


def submit_to_call() -> str:
    with open_api() as api, folder_with_users(0) as folder, up(folder, api):
        produce("trickle", 200, folder)
        wait_for_calls(api, 201)
        percentiles = statistics.quantiles(get_json(f"{api}/stats")["delays"], n=100)
    return f"p50 {1000 * percentiles[49]:.0f} ms, p99 {1000 * percentiles[98]:.0f} ms"


def idle_stack() -> str:
    with open_api() as api, folder_with_users(0) as folder, up(folder, api) as process:
        produce("submit_many", 100, folder)
        wait_for_calls(api, 100)
        time.sleep(2)
        before = cpu_s(process.pid)
        time.sleep(IDLE_S)
        return f"{100 * (cpu_s(process.pid) - before) / IDLE_S:.1f}% of a core"


def cold_start() -> str:
    def once(folder: Path) -> float:
        started = time.time()
        load = [sys.executable, "-c", "import paceline_function.main"]
        subprocess.run(load, cwd=folder, check=True)
        return time.time() - started

    with folder_with_users(0) as folder:
        return f"{statistics.median(once(folder) for _ in range(5)):.2f} s"


def main() -> None:
    measures = {
        "An API with 1 s latency and no limit, concurrency 500": slow_api,
        "`Client.submit` to the call, on an idle lane": submit_to_call,
        "The idle stack": idle_stack,
        "The function's process, to being loaded": cold_start,
    }
    print_table(("", "measured"), ((name, measure()) for name, measure in measures.items()))
