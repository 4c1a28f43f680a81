"""Tasks that do nothing, in two worker processes. One in a hundred calls the API, to be counted."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack

from benchmarks.harness import PACELINE, folder_with_users, print_table
from benchmarks.peers.environment import open_api
from benchmarks.throughput import peers
from benchmarks.throughput.measure import wait_for_calls
from benchmarks.throughput.ours import produce, up

JOBS, CALL_EVERY = 10_000, 100
_CONFIG = '[targets.users]\ngroup = "app"\n'
_MODULE = """
import os, paceline, requests

@paceline.task(group="app")
def users(user):
    if user["id"] % int(os.environ["CALL_EVERY"]) == 0:
        requests.post(os.environ["API_URL"], json=user)
"""


def ours(way: str, slots: int | None = None) -> float:
    """`slots` is for each worker, and the lane's concurrency is raised to match."""
    config = _CONFIG + (f"concurrency = {2 * slots}\n" if slots else "")
    with open_api() as api, folder_with_users(0) as folder, ExitStack() as workers:
        (folder / "app.py").write_text(_MODULE)
        workers.enter_context(up(folder, api, config=config))
        env = os.environ | {"API_URL": api, "CALL_EVERY": str(CALL_EVERY)}
        command, quiet = [PACELINE, "worker", "--group", "app", "app"], subprocess.DEVNULL
        command += ["--slots", str(slots)] if slots else []
        for _ in range(2):
            worker = subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet)
            workers.callback(workers.enter_context(worker).terminate)
        produce(way, 1, folder)
        wait_for_calls(api, 1)
        started = time.time()
        produce(way, JOBS, folder)
        return JOBS / (wait_for_calls(api, JOBS // CALL_EVERY + 1) - started)


def main() -> None:
    runs: dict[str, Callable[[], float]] = {
        "Paceline, `submit_many`": lambda: ours("submit_many"),
        "the same with 128 slots and `concurrency = 256`": lambda: ours("submit_many", 128),
        "Paceline, `submit`": lambda: ours("submit"),
        "Dramatiq": lambda: peers.run("dramatiq", JOBS, CALL_EVERY).per_s,
        "Celery": lambda: peers.run("celery", JOBS, CALL_EVERY).per_s,
    }
    rows = ((name, f"{run():,.0f}") for name, run in runs.items())
    print_table((f"{JOBS:,} tasks that do nothing", "tasks/s"), rows)
