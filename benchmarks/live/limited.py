"""Eight processes make 500 calls at a limit of 50 per 4 s.

Each SDK runs paced and with its own retries at the same time, each against an API of its own.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.api import Api
from benchmarks.harness import PACELINE, print_table
from benchmarks.live.fleet import fleet
from benchmarks.live.vendors import LIMIT, WINDOW_S, FixedWindow
from benchmarks.peers.environment import python_peers

CALLS = 500
_LEAST_S = (math.ceil(CALLS / LIMIT) - 1) * WINDOW_S
_PACED, _OWN = "`paceline run`", "its own retries"


class Case(NamedTuple):
    client: str
    pacer: str
    headers: bool

    @property
    def labels(self) -> tuple[str, str, str]:
        client = "requests" if self.client in ("retry", "ratelimiter") else self.client
        return client, self.pacer, "quota headers" if self.headers else "silent"


def _rounds(headers: bool) -> Iterator[list[Case]]:
    others = {
        "stripe": [Case("ratelimiter", "requests-ratelimiter, told the limit", headers)],
        "pygithub": [Case("retry", "urllib3's `Retry`", headers)],
    }
    for sdk in ("openai", "stripe", "pygithub"):
        yield [Case(sdk, _PACED, headers), Case(sdk, _OWN, headers), *others.get(sdk, [])]


def _python(case: Case, api: Api) -> tuple[object, ...]:
    if case.pacer == _PACED:
        return PACELINE, "run", "--pace", api.url.removeprefix("http://"), "--", sys.executable
    return (python_peers() / "python" if case.client == "ratelimiter" else sys.executable,)


def run(cases: Sequence[Case]) -> Iterator[tuple[object, ...]]:
    with ExitStack() as stack:
        running = []
        for case in cases:
            api = stack.enter_context(Api())
            api.respond = FixedWindow(case.client, case.headers)
            callers = stack.enter_context(fleet(_python(case, api), case.client, api.url, CALLS))
            running.append((case, api, callers))
        for *_, callers in running:
            callers.wait_until_ready()
        for *_, callers in running:
            callers.start()
        for case, api, callers in running:
            errors = callers.wait().errors
            took_s = api.accepted[-1].at - api.calls[0].at
            rejected = (len(api.calls) - len(api.accepted)) / CALLS
            ratio = "unfinished" if errors else f"{took_s / _LEAST_S:.3f}"
            yield *case.labels, errors, f"{rejected:.3f}", ratio


def main(*, headers: bool) -> None:
    header = "client", "paced by", "API", "errors", "rejections a call", f"time ÷ {_LEAST_S} s"
    print_table(header, (row for cases in _rounds(headers) for row in run(cases)))
