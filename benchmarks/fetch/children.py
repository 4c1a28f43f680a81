"""A parent-and-children export from json-server behind nginx, by `fetch` and by dlt.

The least time that the limit allows is that of the calls beyond its burst. It is compared with the
time from the first call to the last reply, as nginx logged them, and with the whole command's.
"""

import os
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

from benchmarks.fetch import servers
from benchmarks.fetch.exports import read_output
from benchmarks.fetch.servers import HERE, Records
from benchmarks.harness import PACELINE, folder_with_users, print_table, user
from benchmarks.peers.servers import limited, logged_calls

PER_S, USERS, PAGE = 10, 600, 20
_NO_TELEMETRY: Final = {"RUNTIME__DLTHUB_TELEMETRY": "false"}


def shop(users: int) -> tuple[Records, Records]:
    """Users, and their orders. Most have a few, and one in ten has two pages of them."""
    counts = {id: PAGE + 5 if id % 10 == 0 else id % 4 for id in range(1, users + 1)}
    owners = [id for id, count in counts.items() for _ in range(count)]
    return list(map(user, counts)), [{"id": n, "userId": id} for n, id in enumerate(owners, 1)]


def fetch_command(url: str) -> list[str]:
    first = f"?_page=1&_limit={PAGE}"
    each = f"{url}/users/{{id}}/orders{first}"
    return [PACELINE, "fetch", f"{url}/users{first}", "--each", each, "--output", "out.jsonl"]


def main() -> None:
    servers.installed("bin/python")
    names = ("`paceline fetch`", "`paceline fetch --limit`", "dlt", "dlt, `parallelized`")
    header = ("orders, all there", "least (s)", "calls / least", "command / least", "429s")
    with ThreadPoolExecutor(len(names)) as threads:  # Each has its own limit, and mostly waits.
        print_table((f"{PER_S} calls a second", *header), threads.map(_run, names))


def _run(name: str) -> Sequence[object]:
    users, orders = shop(USERS)
    with (
        folder_with_users(0) as folder,
        servers.json_server(folder, users, orders) as direct,
        limited(folder, direct, PER_S) as url,
    ):
        started = time.monotonic()
        done = _export(name, url, folder)
        took_s, calls = time.monotonic() - started, logged_calls(folder)
        refused = sum(call.status == 429 for call in calls)
        if done.returncode:
            return name, f"failed: {done.stderr.splitlines()[-1][:80]}", "", "", "", refused
        if sorted(read_output(folder), key=lambda order: order["id"]) != orders:
            raise RuntimeError(f"{name} wrote other orders than the server has")
    least_s = (len({call.path for call in calls}) - PER_S - 1) / PER_S
    span_s = calls[-1].ended_at - calls[0].began_at
    ratios = (f"{seconds / least_s:.3f}" for seconds in (span_s, took_s))
    return name, f"{len(orders):,}", f"{least_s:.1f}", *ratios, refused


def _export(name: str, url: str, folder: Path) -> subprocess.CompletedProcess[str]:
    command = fetch_command(url) + ["--limit", f"{PER_S}/second"] * ("--limit" in name)
    if name.startswith("dlt"):
        script = str(servers.installed("bin/python")), str(HERE / "dlt_export.py")
        command = [*script, url, str(PAGE), "parallel" if "parallel" in name else "serial"]
    env = os.environ | _NO_TELEMETRY | {"DLT_DATA_DIR": str(folder)}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
