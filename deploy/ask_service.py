"""Asks the service at PACELINE_URL a question, and exits 1 with the reason if the answer is no.

Usage: ask_service SECONDS_TO_WAIT QUESTION. `main` lists the questions.
"""

import json
import os
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any, Final
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

_PROBE_EVERY_S: Final = 10
_DISPATCHER_SILENCE_S: Final = 90


class NotYet(Exception):
    pass


def check_started() -> str:
    """Does not use /health, which also fails while cron has yet to run a dispatcher."""
    _read("/api/status")
    return "the service starts, and reaches its secrets and the store"


def check_health() -> str:
    _read("/health")
    return "it reports itself healthy"


def check_locked() -> str:
    for path in ("/api/status", "/cron/dispatch?seconds=1"):
        if (status := _request(path, "GET", signed=False)[0]) >= 500:
            raise NotYet(f"{path} answers HTTP {status}")
        if status not in (401, 403):
            sys.exit(f"Error: {path} answers HTTP {status} without a token")
    return "it refuses callers without a token"


def check_dispatcher() -> str:
    _status()
    return "cron runs the dispatcher"


class Probe:
    """Sends a probe through the pipeline and follows it; see paceline/pipeline/probe.py."""

    def __init__(self) -> None:
        self._path = f"/cron/probe?id={uuid.uuid4().hex}"
        self._send_at = 0.0

    def check(self) -> str:
        # It is sent again, since the previous version's last dispatcher drops those that it pulls.
        if time.monotonic() >= self._send_at:
            _read(self._path, "POST")
            self._send_at = time.monotonic() + _PROBE_EVERY_S
        if topic := _read(self._path)["awaited_from"]:
            raise NotYet(f"a probe has not come through {topic} to the store")
        return "a probe went through Pub/Sub, the function, the dispatcher and the store"


def check_job(job_id: str) -> str:
    job = _read(f"/api/job?{urlencode({'id': job_id})}")["job"]
    state = f"the job {job_id} is {job['state']}; see `paceline show {job_id}`"
    if job["state"] in ("dead", "cancelled"):
        sys.exit(f"Error: {state}")
    if job["state"] != "succeeded":
        raise NotYet(state)
    return "a job went from the jobs topic through the function to the API"


def check_idle() -> str:
    status = _status()
    counts = status["counts"]
    if unfinished := counts["waiting"] + counts["running"] + sum(status["parked"].values()):
        raise NotYet(f"unfinished jobs: {unfinished:,}")
    return f"no job is unfinished, and {counts['dead']:,} are dead letters"


def _status() -> Any:
    status = _read("/api/status")
    # Without a dispatcher, jobs can be waiting in Pub/Sub that the store has not heard of.
    if status["now"] - (status["dispatcher_seen_at"] or 0) > _DISPATCHER_SILENCE_S:
        raise NotYet("the dispatcher is not running")
    return status


def _read(path: str, method: str = "GET") -> Any:
    status, body = _request(path, method, signed=True)
    if status == 200 and body.startswith(b"{"):
        return json.loads(body)
    raise NotYet(f"{path} answers HTTP {status}: {body[:200].decode(errors='replace')}")


def _request(path: str, method: str, *, signed: bool) -> tuple[int, bytes]:
    url = os.environ["PACELINE_URL"]
    request = Request(url + path, b"" if method == "POST" else None)
    if signed:
        request.add_unredirected_header("Authorization", f"Bearer {os.environ['PACELINE_TOKEN']}")
    try:
        with urlopen(request, timeout=60) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()
    except OSError as error:
        raise NotYet(f"cannot reach {url}: {error}") from None


def _await(check: Callable[[], str], patience_s: float) -> None:
    deadline, said = time.monotonic() + patience_s, None
    while True:
        try:
            print(f"ok: {check()}", flush=True)
            return
        except NotYet as reason:
            if time.monotonic() >= deadline:
                sys.exit(f"Error: {reason}")
            if said != (said := str(reason)):
                print(f"waiting: {said}", flush=True)
        time.sleep(1)


def main(patience_s: str, question: str) -> None:
    question, _, job_id = question.partition(" ")
    checks: dict[str, list[Callable[[], str]]] = {
        "started": [check_started, check_locked],
        "dispatching": [check_dispatcher],
        "healthy": [check_health],
        "ready": [check_started, check_locked, check_dispatcher, Probe().check, check_health],
        "succeeded": [lambda: check_job(job_id)],
        "idle": [check_idle],
    }
    for check in checks[question]:
        _await(check, 0 if question == "idle" else float(patience_s))


if __name__ == "__main__":
    main(*sys.argv[1:])
