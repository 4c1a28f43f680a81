"""An API that misbehaves by seed, and remembers what it did with each call."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any, Final, NamedTuple

from benchmarks.api import Call, sliding_window

TIMEOUT_S: Final = 3
SERVER_ERRORS: Final = ("500", "502", "504")
"""To a POST, none of these says whether the call took effect."""
LOSES_THE_OUTCOME: Final = (*SERVER_ERRORS, "hang", "cut", "trickled status")
SUCCEEDS: Final = ("ok", "trickled body", "huge reply")
MISDEEDS: Final = (*LOSES_THE_OUTCOME, *SUCCEEDS[1:])
REFUSED_WHOLE: Final = "batch refused"
LOSES_THE_ITEM: Final = ("item 500", "item omitted")
ITEM_MISDEEDS: Final = (*LOSES_THE_ITEM, "item 429")
_JOBS_PER_MISDEED: Final = 30
_ITEM_STATUSES: Final = {"item 500": 500, "item omitted": None, "item 429": 429}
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
        if (target := call.path.strip("/")) == "batched":
            return self._answer_batch(call)
        number = call.json["n"]
        rng = Random(f"{self._seed}/{number}/{len(self.log[number])}")
        deed = "ok"
        if target == "throttled" and self._hidden_limit(call)[0] == 429:
            deed = "429"
        elif not self.log[number]:
            deed = _chosen([number], 0, MISDEEDS).get(number, deed)
        self.log[number].append(Seen(deed, call))
        time.sleep(rng.expovariate(1 / 0.05))
        return _carry_out(deed, call.handler.wfile)

    def _answer_batch(self, call: Call) -> tuple[Any, ...] | None:
        """Some jobs are taken only alone. Others bring a misdeed on their call, or their item."""
        numbers = [item["n"] for item in call.json["items"]]
        fresh = [n for n in numbers if all(seen.deed == REFUSED_WHOLE for seen in self.log[n])]
        if len(numbers) > 1 and _chosen(numbers, 5, [REFUSED_WHOLE]):
            deed = REFUSED_WHOLE
        else:
            deed = next(iter(_chosen(fresh, 0, MISDEEDS).values()), "ok")
        own = _chosen(fresh, 20, ITEM_MISDEEDS) if deed == "ok" else {}
        for number in numbers:
            self.log[number].append(Seen(own.get(number, deed), call))
        time.sleep(Random(f"{self._seed}/{call.key}").expovariate(1 / 0.05))
        if deed == REFUSED_WHOLE:
            return 400, {"error": "an item is invalid"}
        if deed not in ("ok", "huge reply"):
            return _carry_out(deed, call.handler.wfile)
        statuses = {n: _ITEM_STATUSES.get(own.get(n, ""), 200) for n in reversed(numbers)}
        results = [{"n": n, "status": status} for n, status in statuses.items() if status]
        return 200, {"results": results, "padding": "" if deed == "ok" else _HUGE.decode()}


def _chosen(numbers: Iterable[int], remainder: int, deeds: Sequence[str]) -> dict[int, str]:
    """One job in every _JOBS_PER_MISDEED gets one of the deeds, each in its turn."""
    return {
        number: deeds[number // _JOBS_PER_MISDEED % len(deeds)]
        for number in numbers
        if number % _JOBS_PER_MISDEED == remainder
    }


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
