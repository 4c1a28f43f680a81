"""A hold over all the lanes that use one credential, or call one host.

Each key has a lane of its own, so one wrong token or one outage would otherwise be found out, and
probed, once for every key. Any success ends the hold, and throttles never start it, so that one
tenant's trouble does not stop the others.
"""

from typing import Final, Literal

from msgspec import Struct

from paceline.pacing.blame import NO_WITNESS_WAIT_S
from paceline.pacing.hold import FEW_JOBS, SLOWEST_PROBE_S, Hold, HoldKind
from paceline.pacing.permits import Observation
from paceline.replies.reply import Outcome

SharedKind = Literal["credential", "host"]

AGREEING_LANES: Final = 5
_FIRST_GAP_S, _LAST_GAP_S = 0.05, 0.5
"""Between the probes of lanes that have not failed yet, which may well be healthy."""


class SharedHold(Struct, omit_defaults=True):
    hold: Hold | None = None
    failing: list[str] = []
    """The lanes that have failed since the last success, up to a little over FEW_JOBS."""
    failing_since: float = 0.0
    new_lane_at: float = 0.0
    """When a lane that has not failed may next probe."""
    failed_lane_at: float = 0.0

    def opens_at(self, *, lane_failed: bool) -> float:
        """When a lane may make one call. 0 if nothing is held."""
        if self.hold is None:
            return 0.0
        return self.failed_lane_at if lane_failed else self.new_lane_at

    def spread_s(self, now: float) -> float:
        """The time over which the lanes that missed a probe should spread their next look."""
        return min(SLOWEST_PROBE_S, now - self.hold.since + 1) if self.hold else 0.0

    def spend(self, now: float, *, lane_failed: bool) -> None:
        if self.hold and lane_failed:
            self.failed_lane_at = now + self.hold.probe_gap_s(now)
        elif self.hold:
            gap_s = (now - self.hold.since) / 20
            self.new_lane_at = now + min(_LAST_GAP_S, max(_FIRST_GAP_S, gap_s))

    def observe(self, kind: SharedKind, lane: str, seen: Observation) -> bool:
        """Takes in a call that its job is not blamed for. Returns whether the hold explains it."""
        reply = seen.reply
        failure: HoldKind | None = reply.blocked
        if kind == "host":
            failure = "outage" if reply.outcome is Outcome.RETRY and not reply.blocked else None
        if failure is None:
            works = kind == "host" or reply.outcome in (Outcome.SUCCESS, Outcome.FAIL)
            if works and self.failing and seen.sent_at >= self.failing_since:
                self.hold, self.failing = None, []
            return False
        if not self.failing:
            self.failing_since = seen.sent_at
        if lane not in self.failing and len(self.failing) <= FEW_JOBS:
            self.failing = [*self.failing, lane]
        # A few tenants' payloads can cause 500s, as a few jobs' can within one lane.
        few = len(self.failing) <= FEW_JOBS
        if reply.crashed and few and seen.sent_at > self.failing_since + NO_WITNESS_WAIT_S:
            self.hold = None
        elif len(self.failing) >= AGREEING_LANES and not self.hold:
            self.hold = Hold.begin(failure, seen)
        return self.hold is not None
