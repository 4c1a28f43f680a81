"""Live calls at random moments, beside a `send` of 100,000 rows on the same quota."""

import subprocess
import time
from collections.abc import Sequence
from random import Random
from statistics import median
from typing import NamedTuple

import requests

import paceline
from benchmarks.api import Api, Call
from benchmarks.harness import PACELINE, folder_with_users, print_table
from benchmarks.live.vendors import LIMIT, FixedWindow

JOBS, LIVE_CALLS = 100_000, 30
TRANSIT_S = 0.1
"""Allowed for a call to get from its permit to the API. Calls closer than this have no order."""


class Wait(NamedTuple):
    seconds: float
    late_s: float
    """How long it arrived after a job that got its permit later."""
    throttled: bool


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
    waits = [judge(api.calls, f"/{number}", made_at) for number, made_at in enumerate(made)]
    return (
        "quota headers" if headers else "silent",
        f"{median(w.seconds for w in waits):.2f} s, at most {max(w.seconds for w in waits):.2f} s",
        f"{max(w.late_s for w in waits) * 1000:.0f} ms",
        sum(w.late_s > TRANSIT_S for w in waits),
        sum(w.throttled for w in waits),
    )


def judge(log: Sequence[Call], path: str, made_at: float) -> Wait:
    """Compares a live call with the first job to get a permit after it, by the API's log.

    A job that arrives within TRANSIT_S may have had its permit before the call was made. A live
    call that the API throttles has had its permit, so each try is judged from the one before.
    """
    tries = sorted((call for call in log if call.path == path), key=lambda call: call.at)
    jobs = [call.at for call in log if call.path == "/job"]
    late_s, asked_at = 0.0, made_at
    for each in tries:
        next_at = min((at for at in jobs if at > asked_at + TRANSIT_S), default=each.at)
        late_s, asked_at = max(late_s, each.at - next_at), each.at
    return Wait(tries[-1].at - made_at, late_s, len(tries) > 1)


def main() -> None:
    header = "API", "wait", "longest behind a later job", "passed over", "throttled and sent again"
    print_table(header, map(run, (True, False)))
