"""Live calls at random moments, beside a `send` of 100,000 rows on the same quota."""

import subprocess
import time
from random import Random
from statistics import median

import requests

import paceline
from benchmarks.api import Api
from benchmarks.harness import PACELINE, folder_with_users, print_table
from benchmarks.live.vendors import LIMIT, FixedWindow

JOBS, LIVE_CALLS = 100_000, 20


def run(headers: bool) -> tuple[object, ...]:
    rng, made = Random(1), []
    with Api() as api, folder_with_users(JOBS) as folder:
        api.respond = FixedWindow("", headers)
        session = requests.Session()
        session.mount("http://", paceline.RequestsAdapter("api", folder=folder))
        command = [PACELINE, "send", "users.jsonl", "--to", f"{api.url}/job", "--quota", "api"]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as sender:
            try:
                while len(api.accepted) < 5 * LIMIT and sender.poll() is None:
                    time.sleep(0.1)
                for number in range(LIVE_CALLS):
                    time.sleep(rng.uniform(0, 2))
                    made.append(time.time())
                    session.get(f"{api.url}/{number}").raise_for_status()
            finally:
                sender.terminate()
    overtaken, late_ms = [], []
    for number, made_at in enumerate(made):
        since = sorted((call for call in api.accepted if call.at >= made_at), key=lambda c: c.at)
        place = next(n for n, call in enumerate(since) if call.path == f"/{number}")
        overtaken.append(place)
        late_ms.append((since[place].at - since[0].at) * 1000)
    return (
        "quota headers" if headers else "silent",
        f"{median(late_ms):.0f} ms",
        f"{max(late_ms):.0f} ms",
        f"{median(overtaken):.0f}, at most {max(overtaken)}",
    )


def main() -> None:
    header = "API", "median after the lane's next call", "longest", "jobs that arrived first"
    print_table(header, map(run, (True, False)))
