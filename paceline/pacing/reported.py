"""Tracks the quotas that an API reports in its replies, with a gauge for each."""

import math
from collections.abc import Iterator

from msgspec import Struct

from paceline.pacing.permits import ON_REPLY, Demand, Observation, Permit
from paceline.pacing.policy import Cost, Counts, Limit, format_amount
from paceline.pacing.reported_bucket import ReportedBucket
from paceline.pacing.reported_window import ReportedWindow
from paceline.replies.reply import Outcome, Quota

MAX_QUOTAS = 6
TOKEN_MARGIN = 1.25
"""A call waits for this much more than its estimate, which is only rough."""

Gauge = ReportedWindow | ReportedBucket


class Reported(Struct, omit_defaults=True):
    """One gauge per reported quota, and the exchange rate from estimated tokens to real ones."""

    gauges: dict[str, Gauge] = {}
    concurrency: int | None = None
    tokens_so_far: float = 0.0
    tokens_in_flight: float = 0.0
    tokens_estimated: float = 0.0
    tokens_used: float = 0.0
    """With `tokens_estimated`, a sum in which older calls weigh less."""
    too_large: float | None = None
    """The estimate of a call that was refused though it had waited for the whole quota."""

    @property
    def token_scale(self) -> float:
        return self.tokens_used / self.tokens_estimated if self.tokens_estimated else 1.0

    def opens_at(self, demand: Demand, in_flight: int, reserve: float) -> float:
        if self.concurrency and in_flight + demand.requests > self.concurrency:
            return ON_REPLY
        single = demand.requests == 1
        opens_at = 0.0
        for gauge in self.gauges.values():
            need: float = demand.requests
            flying: float = in_flight
            if gauge.unit == "tokens":
                need = demand.tokens * self.token_scale * TOKEN_MARGIN
                flying = self.tokens_in_flight * self.token_scale if in_flight else 0.0
            opens_at = max(opens_at, gauge.opens_at(need, flying, reserve, single=single))
        return opens_at

    def impossible(self, cost: Cost) -> str | None:
        # An estimate can be far too high, as for an inline image, so the API is asked first.
        if cost.estimated and cost.tokens < (self.too_large or math.inf):
            return None
        tokens = cost.tokens * min(1.0, self.token_scale)
        for gauge in self.gauges.values():
            if gauge.unit == "tokens" and gauge.limit and tokens > gauge.limit:
                return (
                    f"its cost of {format_amount(cost.tokens)} tokens can never fit "
                    f"the limit of {format_amount(gauge.limit)} that the API reports"
                )
        return None

    def spend(self, calls: int, tokens: float, in_flight: int, now: float) -> None:
        self.tokens_so_far += tokens
        # Reset when nothing is in flight, to drop the tokens of calls that never reported back.
        flying = self.tokens_in_flight if in_flight else 0.0
        self.tokens_in_flight = flying + tokens
        for gauge in self.gauges.values():
            amount = self._amount(gauge, calls, tokens)
            gauge.spend(amount, self._amount(gauge, in_flight, flying), now)

    def look_again(self) -> None:
        """Lets one call go to see how the quotas stand, without waiting for their resets."""
        for gauge in self.gauges.values():
            if isinstance(gauge, ReportedWindow):
                gauge.resets_at = 0.0

    def release(self, permit: Permit) -> None:
        self.tokens_in_flight = max(0.0, self.tokens_in_flight - permit.cost.tokens)

    def refund(self, permit: Permit) -> None:
        self.release(permit)
        for gauge in self.gauges.values():
            amount = self._amount(gauge, 1, permit.cost.tokens)
            if isinstance(gauge, ReportedBucket):
                gauge.level = min(gauge.limit, gauge.level + amount)
            elif gauge.own:
                gauge.own.refund(permit, amount)

    def note_usage(self, seen: Observation) -> None:
        if seen.reply.tokens_used and seen.permit.cost.tokens:
            self.tokens_used = 0.95 * self.tokens_used + seen.reply.tokens_used
            self.tokens_estimated = 0.95 * self.tokens_estimated + seen.permit.cost.tokens

    def observe(self, seen: Observation, calls_since: int, reserve: float) -> bool:
        """Updates the gauges from a reply. Returns whether one is too low for such a call."""
        permit, reply = seen.permit, seen.reply
        self.release(permit)
        self.note_usage(seen)
        spent = False
        unreported = dict(self.gauges)
        for key, quota, gauge in self._match(seen):
            unreported.pop(key, None)
            amount = self._amount(gauge, 1, permit.cost.tokens)
            low = (quota.remaining or 0.0) < (2 * amount if gauge.unit == "tokens" else 1)
            spent |= low
            if reply.outcome is Outcome.THROTTLED and amount > (gauge.limit or math.inf):
                self.too_large = permit.cost.tokens
            if isinstance(gauge, ReportedBucket):
                tokens_since = self.tokens_so_far - permit.tokens_so_far
                gauge.observe(quota, seen, self._amount(gauge, calls_since, tokens_since))
                if low and reply.outcome is Outcome.THROTTLED:
                    gauge.drain()
            else:
                gauge.observe(quota, seen, amount, reserve)
        for key, gauge in unreported.items():
            if reply.outcome is Outcome.SUCCESS and seen.sent_at >= gauge.resets_at:
                del self.gauges[key]
            elif isinstance(gauge, ReportedWindow):
                gauge.observe_unreported(seen, self._amount(gauge, 1, permit.cost.tokens))
        return spent

    def limits(self, reserve: float) -> Iterator[Limit]:
        """This lane's share of each quota whose size and period are known."""
        for gauge in self.gauges.values():
            if gauge.limit and gauge.period_s and reserve < 1:
                counts: Counts = "tokens" if gauge.unit == "tokens" else "units"
                yield Limit(gauge.limit * (1 - reserve), gauge.period_s, counts)

    def describe(self) -> list[str]:
        known = [str(limit) for limit in self.limits(0.0)]
        for gauge in self.gauges.values():
            if isinstance(gauge, ReportedWindow) and not (gauge.limit and gauge.period_s):
                known.append(f"{format_amount(gauge.remaining)} {gauge.unit} left")
        if self.concurrency:
            known.append(f"{self.concurrency} at a time")
        return [f"{estimate}, reported by the API" for estimate in known]

    def seconds_for(self, jobs: int, now: float, mean_cost: Cost, reserve: float) -> float | None:
        waits = [
            gauge.seconds_for(self._amount(gauge, jobs, jobs * mean_cost.tokens), reserve, now)
            for gauge in self.gauges.values()
        ]
        return max(waits, default=None)

    def _amount(self, gauge: Gauge, calls: int, tokens: float) -> float:
        return tokens * self.token_scale if gauge.unit == "tokens" else calls

    def _match(self, seen: Observation) -> Iterator[tuple[str, Quota, Gauge]]:
        for quota in seen.reply.quotas:
            if quota.unit == "concurrency":
                self.concurrency = max(1, int(quota.limit)) if quota.limit else None
                continue
            # Some APIs report whichever of their limits is tightest, all under one name.
            key = f"{quota.name}/{quota.limit}"
            if quota.remaining is None:
                continue
            if key not in self.gauges:
                # A quota that only refusals mention cannot be followed, and is left to be learned.
                hidden = seen.reply.outcome is Outcome.THROTTLED and seen.permit.serial > 1
                if hidden or len(self.gauges) >= MAX_QUOTAS:
                    continue
                self.gauges[key] = (
                    ReportedBucket(quota.unit, quota.limit)
                    if quota.refills and quota.limit and quota.reset_s is not None
                    else ReportedWindow(quota.unit, quota.limit)
                )
            gauge = self.gauges[key]
            if isinstance(gauge, ReportedBucket) and gauge.is_disproved_by(quota):
                gauge = self.gauges[key] = ReportedWindow(quota.unit, quota.limit)
            yield key, quota, gauge
