"""An API that misbehaves by seed, and remembers what it did with each call."""

import time
from collections import defaultdict
from random import Random
from typing import Any, Final, NamedTuple

from benchmarks.api import Call, sliding_window

TIMEOUT_S: Final = 3
SERVER_ERRORS: Final = ("500", "502", "504")
"""To a POST, none of these says whether the call took effect."""
LOSES_THE_OUTCOME: Final = (*SERVER_ERRORS, "hang", "cut", "trickled status")
SUCCEEDS: Final = ("ok", "trickled body", "huge reply")
MISDEEDS: Final = (*LOSES_THE_OUTCOME, *SUCCEEDS[1:])
_JOBS_PER_MISDEED: Final = 30
_HUGE: Final = b"x" * 12_000_000


class Seen(NamedTuple):
    deed: str
    call: Call


class Misbehaviour:
    """For `Api.respond`. Only a job's first call meets a misdeed, so every job can succeed."""

    def __init__(self, seed: int, hidden_limit_per_s: int) -> None:
        self.log: defaultdict[int, list[Seen]] = defaultdict(list)
        self._seed = seed
        self._hidden_limit = sliding_window(hidden_limit_per_s, 1)

    def __call__(self, call: Call) -> tuple[Any, ...] | None:
        number, target = call.json["n"], call.path.strip("/")
        rng = Random(f"{self._seed}/{number}/{len(self.log[number])}")
        deed = "ok"
        if target == "throttled" and self._hidden_limit(call)[0] == 429:
            deed = "429"
        elif not self.log[number] and number % _JOBS_PER_MISDEED == 0:
            deed = MISDEEDS[number // _JOBS_PER_MISDEED % len(MISDEEDS)]
        self.log[number].append(Seen(deed, call))
        time.sleep(rng.expovariate(1 / 0.05))
        return _carry_out(deed, call.handler.wfile)


def _carry_out(deed: str, out: Any) -> tuple[Any, ...] | None:
    match deed:
        case "ok":
            return 200, {}
        case "429":
            return 429, {}, {"Retry-After": "1"}
        case _ if deed in SERVER_ERRORS:
            return int(deed), {}
        case "huge reply":
            return 200, _HUGE
        case "hang":
            time.sleep(2 * TIMEOUT_S)
        case "trickled status":
            _trickle(out, b"HTTP/1.1 ", 4 * TIMEOUT_S)
        case "trickled body":
            _trickle(out, b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", 2 * TIMEOUT_S)
    return None


def _trickle(out: Any, start: bytes, seconds: int) -> None:
    out.write(start)
    for _ in range(5 * seconds):
        time.sleep(0.2)
        out.write(b"x")
