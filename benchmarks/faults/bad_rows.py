"""Sends a file with bad rows to an unreliable API, and checks that what is reported is true."""

import json
import re
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from random import Random
from typing import Any, Final, NamedTuple

from benchmarks.api import Api, Call, sliding_window
from benchmarks.faults.judge import Findings
from benchmarks.harness import PACELINE, free_port, server

FEWEST_ROWS: Final = 100
"""Enough for one 504."""
_SIGN_IN_PAGE: Final = (
    b"<!doctype html><html><title>Sign in</title><form action='/login' method='post'>"
    b"<input name='user'><input name='password' type='password'></form></html>"
)
_LATENCY_S: Final = 0.02
_WRITES: Final = (201, 504)
_LOST_OUTCOMES: Final = (500, 504)
_SIGN_IN: Final = 200
"""Only the sign-in page has this status, since a write is answered 201."""


class Scenario(NamedTuple):
    seed: int
    through_up: bool
    hold: bool
    """Whether uncertain calls are held instead of repeated."""
    rows: int = 5000
    limit_per_s: int = 100
    sign_in_s: float = 10
    settings: str = ""
    """More lines for the target in paceline.toml."""
    give_up_s: float = 600


class UnreliableApi:
    """For `Api.respond`. The seed places the bad rows, the 504s and the sign-in page."""

    def __init__(self, scenario: Scenario) -> None:
        rng, rows = Random(scenario.seed), scenario.rows
        block_size = max(10, rows // 50)
        start = rng.randrange(rows - block_size + 1)
        self.crashing = range(start, start + block_size)
        others = [row for row in range(rows) if row not in self.crashing]
        picked = rng.sample(others, 3 + rows // 100)
        self.throttled, self.timing_out = set(picked[:3]), set(picked[3:])
        self.log: defaultdict[int, list[tuple[int, str | None]]] = defaultdict(list)
        """By row, the status and the idempotency key of each call."""
        self.last_write_at = 0.0
        self._writes_until_sign_in = rng.randrange(rows // 10, rows * 8 // 10)
        self._sign_in_s = scenario.sign_in_s
        self._sign_in_until = 0.0
        self._limiter = sliding_window(scenario.limit_per_s, 1)
        self._lock = threading.Lock()

    def __call__(self, call: Call) -> tuple[Any, ...]:
        row = call.json["id"]
        with self._lock:
            status = self._decide(row, call)
            self.log[row].append((status, call.key))
        time.sleep(_LATENCY_S)
        if status == _SIGN_IN:
            return status, _SIGN_IN_PAGE, {"Content-Type": "text/html"}
        return status, {"stored": row} if status == 201 else {}

    def statuses(self, row: int) -> list[int]:
        return [status for status, _ in self.log.get(row, ())]

    def writes(self, row: int) -> int:
        """The API ignores idempotency keys, so each write stores the row again."""
        return sum(status in _WRITES for status in self.statuses(row))

    def _decide(self, row: int, call: Call) -> int:
        if call.at < self._sign_in_until:
            return _SIGN_IN
        if row in self.throttled or self._limiter(call)[0] == 429:
            return 429
        if row in self.crashing:
            return 500
        self.last_write_at = call.at
        self._writes_until_sign_in -= 1
        if not self._writes_until_sign_in:
            self._sign_in_until = call.at + self._sign_in_s
        return 504 if row in self.timing_out and not self.writes(row) else 201


def run(scenario: Scenario, folder: Path, paceline: Sequence[str] = (PACELINE,)) -> Findings:
    """Leaves the results, what `send` printed and the API's log in `folder`."""
    rows = (json.dumps({"id": row, "name": f"User {row}"}) + "\n" for row in range(scenario.rows))
    (folder / "users.jsonl").write_text("".join(rows))
    send = [*paceline, "send", "users.jsonl", "--to", "users", "--results", "results.jsonl"]
    with Api() as api:
        api.respond = unreliable = UnreliableApi(scenario)
        config = f'[targets.users]\nurl = "{api.url}/users"\n{scenario.settings}\n'
        if scenario.hold and scenario.through_up:  # With the option, `send` would deliver itself.
            config += 'if_uncertain = "hold"\n'
        elif scenario.hold:
            send += ["--if-uncertain", "hold"]
        (folder / "paceline.toml").write_text(config)
        port = free_port()
        up = server([PACELINE, "up", "--port", port], port, folder)
        with up if scenario.through_up else nullcontext():
            started = time.time()
            exit_code = _send(send, folder, scenario.give_up_s)
            took_s = time.time() - started
    lines = (f"{call.at - started:.3f} {call.json['id']} {call.status}\n" for call in api.calls)
    (folder / "calls.log").write_text("".join(lines))

    printed = (folder / "send.log").read_text()
    if exit_code != 1 or not (folder / "results.jsonl").exists():
        ending = "did not stop" if exit_code is None else f"exited with {exit_code}"
        return Findings(breaches=[f"send {ending}: {printed[-1000:]}"])
    results = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    breaches = list(judge(scenario, unreliable, results, printed))
    times: dict[str, object] = {
        "seconds to the last write": round(unreliable.last_write_at - started),
        "seconds to the end of send": round(took_s),
    }
    return Findings(times | _figures(unreliable, results), breaches)


def _send(command: Sequence[str], folder: Path, give_up_s: float) -> int | None:
    """Returns the exit code, or None if it had to be stopped."""
    with (
        (folder / "send.log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as sending,
    ):
        try:
            return sending.wait(give_up_s)
        except subprocess.TimeoutExpired:
            return None
        finally:
            sending.terminate()


def judge(
    scenario: Scenario, api: UnreliableApi, results: Sequence[Mapping[str, Any]], printed: str
) -> Iterator[str]:
    """Yields each way in which the results, or the summary, depart from the API's log."""
    if [line["input"]["id"] for line in results] != list(range(scenario.rows)):
        yield "the results do not have one line for each row, in order"
        return
    for row, line in enumerate(results):
        for fault in _row_faults(row, line, api, scenario.hold):
            yield f"row {row} {fault}: the API answered {api.statuses(row)}; the results say {line}"
    yield from _summary_faults(scenario, api, results, printed)


def _row_faults(row: int, line: Mapping[str, Any], api: UnreliableApi, hold: bool) -> Iterator[str]:
    statuses = api.statuses(row)
    if row in api.throttled:
        expected = "waiting"
    elif row in api.crashing or (hold and row in api.timing_out):
        expected = "dead"
    else:
        expected = "succeeded"
    if line["state"] != expected:
        yield f"should be {expected}"
    if not api.writes(row) and row not in api.throttled and row not in api.crashing:
        yield "is good, and was not stored"
    if (line["state"] == "succeeded") != (201 in statuses):
        yield "has a state that the log contradicts"
    if line["state"] == "succeeded" and line["response"] != {"stored": row}:
        yield "has the wrong reply"
    if line["state"] != "waiting" and [line["status"]] != statuses[-1:]:
        yield "lacks the status of its last call"
    if line["state"] == "dead" and line["status"] not in _LOST_OUTCOMES:
        yield "died of a call that was not its own fault"
    if line.get("uncertain", False) != any(status in _LOST_OUTCOMES for status in statuses):
        yield "should be marked uncertain if, and only if, an outcome was lost"
    if any(status in ((201, *_LOST_OUTCOMES) if hold else (201,)) for status in statuses[:-1]):
        yield "was repeated after a call that should have been its last"
    if len({key for _, key in api.log.get(row, ())}) > 1:
        yield "changed its idempotency key"


def _summary_faults(
    scenario: Scenario, api: UnreliableApi, results: Sequence[Mapping[str, Any]], printed: str
) -> Iterator[str]:
    totals = next((line for line in printed.splitlines() if "; took " in line), "")
    said = {state: int(count) for count, state in re.findall(r"(\d+) (\w+)", _digits(totals))}
    for state, count in Counter(line["state"] for line in results).items():
        if said.get(state) != count:
            yield f"the summary should count {count} {state}: {totals}"
    # `up` goes on calling the throttled rows after `send` has printed its summary.
    throttles = sum(api.statuses(row).count(429) for row in api.log)
    late = len(api.throttled) if scenario.through_up else 0
    if not throttles - late <= said.get("calls", 0) <= throttles:
        yield f"the summary should count {throttles} throttled calls: {totals}"

    unsure = {row for row in api.log if set(api.statuses(row)) & set(_LOST_OUTCOMES)}
    twice = {row for row in api.log if api.writes(row) > 1}
    for words, rows in (
        ("may have run twice", twice),
        ("held as uncertain" if scenario.hold else "may have run without success", unsure - twice),
        ("kept being throttled", api.throttled),
    ):
        ids = {results[row]["id"] for row in rows}
        found = re.search(rf"^(\d+) jobs? [^:\n]*{words}[^:\n]*: (.*)", _digits(printed), re.M)
        count, listed = (int(found[1]), found[2]) if found else (0, "")
        named = set(listed.partition(", and ")[0].split(", ")) - {""}
        if count != len(ids) or not named <= ids or len(named) < min(3, len(ids)):
            yield f"the summary should name rows {sorted(rows)} with '{words}': {count}: {listed}"


def _digits(text: str) -> str:
    """Drops the commas that group thousands."""
    return re.sub(r"(?<=\d),(?=\d)", "", text)


def _figures(api: UnreliableApi, results: Sequence[Mapping[str, Any]]) -> dict[str, object]:
    calls = Counter(status for row in api.log for status in api.statuses(row))
    own_throttles = sum(api.statuses(row).count(429) for row in api.throttled)
    states = Counter(line["state"] for line in results)
    return {
        "calls": calls.total(),
        "429 from the limit": calls[429] - own_throttles,
        "429 to the three rows": own_throttles,
        "500": calls[500],
        "504": calls[504],
        "sign-in pages": calls[_SIGN_IN],
        "rows stored": sum(api.writes(row) > 0 for row in api.log),
        "rows stored twice": sum(api.writes(row) > 1 for row in api.log),
        **{f"rows {state}": states[state] for state in ("succeeded", "dead", "waiting")},
        "rows marked uncertain": sum("uncertain" in line for line in results),
    }
