"""A simulated API: limiters, and the real headers in which it speaks of them."""

import copy
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

from benchmarks.simulator.limiters import SimulatedLimiter

Dialect = Literal["silent", "nginx", "retry-after", "legacy", "ietf", "ietf-policy", "openai"]


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes = b""


class SimulatedRequest(NamedTuple):
    now: float
    job: int
    tokens: float
    busy: int
    """Accepted calls that the API is still working on."""


class Server(Protocol):
    def __call__(self, request: SimulatedRequest, /) -> Response: ...


@dataclass
class SimulatedApi:
    limiters: Sequence[SimulatedLimiter] = ()
    dialect: Dialect = "silent"
    tokens: SimulatedLimiter | None = None
    concurrency: int | None = None
    skew_s: float = 0.0
    """How far the API's clock is ahead."""
    rounding: Callable[[float], int] = math.ceil
    changes: list[tuple[float, float]] = field(default_factory=list)
    """Times at which the first limiter's limit becomes another."""
    rival_gap_s: float | None = None
    """Another client calls this often."""
    rival_until: float = math.inf
    _rival_at: float = 0.0

    def __call__(self, request: SimulatedRequest) -> Response:
        now = request.now
        self.catch_up(now)
        charges = self._charges(request.tokens)
        accepted = not any(limiter.wait_s(now, amount) for limiter, amount in charges)
        accepted &= self.concurrency is None or request.busy < self.concurrency
        for limiter, amount in charges:
            limiter.count(now, amount, accepted=accepted)
        headers = self._quota_headers(now)
        if accepted:
            usage = {"usage": {"total_tokens": round(request.tokens)}}
            return Response(200, headers, json.dumps(usage).encode() if self.tokens else b"")
        if self.dialect in ("retry-after", "legacy", "ietf", "ietf-policy"):
            wait_s = max((limiter.wait_s(now, amount) for limiter, amount in charges), default=0)
            headers["Retry-After"] = str(self.rounding(wait_s))
        return Response(503 if self.dialect == "nginx" else 429, headers)

    def least_s(self, start: float, tokens: Sequence[float]) -> float:
        """From first call to last, for a client that knows all and whose calls take no time."""
        twin, now = copy.deepcopy(self), start
        for amount in tokens:
            twin.catch_up(now)
            while wait_s := max(
                (lim.wait_s(now, n) for lim, n in twin._charges(amount)), default=0
            ):
                now += wait_s + 1e-6
                twin.catch_up(now)
            for limiter, charge in twin._charges(amount):
                limiter.count(now, charge, accepted=True)
        return now - start

    def _charges(self, tokens: float) -> list[tuple[SimulatedLimiter, float]]:
        charges = [(limiter, 1.0) for limiter in self.limiters]
        return [*charges, (self.tokens, tokens)] if self.tokens else charges

    def catch_up(self, now: float) -> None:
        while self.changes and self.changes[0][0] <= now:
            self.limiters[0].limit = self.changes.pop(0)[1]
        self._rival_at = self._rival_at or now + 1e-3
        while self.rival_gap_s and self._rival_at <= min(now, self.rival_until):
            limiter = self.limiters[0]
            limiter.count(self._rival_at, 1, accepted=not limiter.wait_s(self._rival_at, 1))
            self._rival_at += self.rival_gap_s

    def _quota_headers(self, now: float) -> dict[str, str]:
        if self.dialect == "openai":
            return self._openai_headers(now)
        if self.dialect not in ("legacy", "ietf", "ietf-policy"):
            return {}
        limiter = min(self.limiters, key=lambda limiter: limiter.remaining(now))
        limit, remaining = int(limiter.limit), int(limiter.remaining(now))
        reset_s = limiter.reset_s(now)
        if self.dialect == "legacy":
            return {
                "Date": _http_date(int(now + self.skew_s)),
                "X-RateLimit-Limit": str(limit),
                "X-RateLimit-Remaining": str(remaining),
                "X-RateLimit-Reset": str(self.rounding(round(now + self.skew_s + reset_s, 4))),
            }
        reset = self.rounding(reset_s - 1e-4)
        headers = {"RateLimit": f"limit={limit}, remaining={remaining}, reset={max(0, reset)}"}
        if self.dialect == "ietf-policy":
            headers["RateLimit-Policy"] = f"{limit};w={math.ceil(limiter.period_s)}"
        return headers

    def _openai_headers(self, now: float) -> dict[str, str]:
        headers = {}
        for name, limiter in (("requests", self.limiters[0]), ("tokens", self.tokens)):
            if limiter:
                headers[f"x-ratelimit-limit-{name}"] = str(int(limiter.limit))
                headers[f"x-ratelimit-remaining-{name}"] = str(int(limiter.remaining(now)))
                headers[f"x-ratelimit-reset-{name}"] = f"{limiter.reset_s(now):.3f}s"
        return headers


@lru_cache(maxsize=4)
def _http_date(seconds: int) -> str:
    return formatdate(seconds, usegmt=True)
