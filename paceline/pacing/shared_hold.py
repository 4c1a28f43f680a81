"""A hold over all the lanes that use one credential, or call one host.

Each key has a lane of its own, so one wrong token or one outage would otherwise be found out, and
probed, once for every key. Any success ends the hold, and throttles never start it, so that one
tenant's trouble does not stop the others.
"""

import math
from typing import Final, Literal

from msgspec import Struct

from paceline.pacing.blame import NO_WITNESS_WAIT_S
from paceline.pacing.hold import COSTLY_PROBES, FEW_JOBS, REFUSALS, SLOWEST_PROBE_S, Hold, HoldKind
from paceline.pacing.permits import Observation
from paceline.replies.reply import Outcome

SharedKind = Literal["credential", "host"]

AGREEING_LANES: Final = 5
_PROOF: Final = 20
"""Failed probes, by lanes in random order, that show that every job is refused."""
_FIRST_GAP_S, _LAST_GAP_S = 0.05, 0.5
"""Between the probes of lanes that have not failed yet, which may well be healthy."""


class SharedHold(Struct, omit_defaults=True):
    hold: Hold | None = None
    failing: list[str] = []
    """The lanes that have failed since the last success, up to a little over FEW_JOBS."""
    failing_since: float = 0.0
    refusal: str = ""
    """The cause, where those failures are definite refusals."""
    refused: int = 0
    failed_probes: int = 0
    costly_probes: int = 0
    """Those of them that left a job for a person to decide."""
    failed_at: float = 0.0
    """When the latest probe that failed was sent."""
    new_lane_at: float = 0.0
    """When a lane that has not failed may next probe."""
    failed_lane_at: float = 0.0

    def opens_at(self, *, lane_failed: bool) -> float:
        """When a lane may make one call. 0 if nothing is held."""
        if self.hold is None:
            return 0.0
        if self.hold.needs_resume:
            return math.inf
        return self.failed_lane_at if lane_failed else self.new_lane_at

    def spread_s(self, now: float) -> float:
        """The time over which the lanes that missed a probe should spread their next look."""
        return min(SLOWEST_PROBE_S, now - self.hold.since + 1) if self.hold else 0.0

    def spend(self, now: float, *, lane_failed: bool) -> None:
        if self.hold and not self.shown:
            self.new_lane_at = self.failed_lane_at = now + _FIRST_GAP_S
        elif self.hold and lane_failed:
            self.failed_lane_at = now + self.hold.probe_gap_s(now)
        elif self.hold:
            gap_s = (now - self.hold.since) / 20
            self.new_lane_at = now + min(_LAST_GAP_S, max(_FIRST_GAP_S, gap_s))

    @property
    def shown(self) -> Hold | None:
        """The hold, unless it may still turn out to be a block of tenants with bad rows."""
        testing = self.hold and self.hold.kind == "refusals" and self.failed_probes < _PROOF
        return None if self.hold and testing and not self.hold.needs_resume else self.hold

    def clear(self) -> None:
        self.hold, self.failing = None, []
        self.refused = self.failed_probes = self.costly_probes = 0

    def observe(self, kind: SharedKind, lane: str, seen: Observation) -> bool:
        """Takes in a call that its job is not blamed for. Returns whether the hold explains it."""
        reply = seen.reply
        refusal = reply.outcome is Outcome.FAIL and not (reply.blocked or reply.not_found)
        failure: HoldKind | None = reply.blocked
        if refusal:
            failure = "credentials" if seen.status == 403 else "refusals"
        elif kind == "host":
            failure = "outage" if reply.outcome is Outcome.RETRY and not reply.blocked else None
        if failure is None:
            works = kind == "host" or reply.outcome in (Outcome.SUCCESS, Outcome.FAIL)
            if works and self.failing and seen.sent_at >= self.failing_since:
                self.clear()
            return False
        cause = reply.cause if refusal else ""
        if cause != self.refusal or not self.failing:  # Refusals count only while they are alike.
            self.clear()
            self.refusal, self.failing_since = cause, seen.sent_at
        if lane not in self.failing and len(self.failing) <= FEW_JOBS:
            self.failing = [*self.failing, lane]
        self.refused += refusal
        if self.hold and seen.permit.at >= self.hold.since:
            self.failed_probes += 1
            self.failed_at = seen.sent_at
            self.costly_probes += seen.costly
            if seen.costly:
                self.new_lane_at = self.failed_lane_at = (
                    seen.answered_at + 2.0**self.costly_probes / 2
                )
        # A few tenants' payloads can cause 500s, as a few jobs' can within one lane.
        few = len(self.failing) <= FEW_JOBS
        if (
            reply.crashed
            and few
            and not seen.costly
            and seen.sent_at > self.failing_since + NO_WITNESS_WAIT_S
        ):
            self.hold = None
        elif len(self.failing) >= AGREEING_LANES and (not refusal or self.refused > REFUSALS):
            self.hold = self.hold or Hold.begin(failure, seen)
        if self.hold and self.costly_probes >= COSTLY_PROBES:
            self.hold = self.hold.without_probes()
        return self.hold is not None
