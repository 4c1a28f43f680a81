"""Stops a lane whose account or API is broken, and probes until it works again."""

from typing import Literal

from msgspec import Struct

from paceline.pacing.permits import ON_REPLY, Observation, Permit
from paceline.replies.reply import Outcome

HoldKind = Literal["outage", "credentials", "credit"]

SLOWEST_PROBE_S = 30.0
WITNESSES_IF_NEW, WITNESSES = 3, 5
"""Jobs whose first attempts must fail in a row to show an outage."""
GRACE_S = 3.0
"""The longest that faults must go on to be an outage."""
BRIEF_S, FLAKY_FOR_S = 2.0, 600.0
"""An outage this brief shows a flaky API, which is remembered for so long."""
FEW_JOBS, FEW_JOBS_HELD_S = 20, 30.0
"""If only this many jobs are left and all get 500s for this long, they are taken to be at fault."""

_REASONS: dict[HoldKind, str] = {
    "outage": "its calls are failing",
    "credentials": "the credentials are missing or rejected",
    "credit": "the account's credit is spent",
}


class Hold(Struct, frozen=True):
    kind: HoldKind
    reason: str
    since: float

    def probe_gap_s(self, now: float) -> float:
        """An outage is probed more often at first, since it may be only a few bad jobs."""
        age_s = now - self.since
        return min(SLOWEST_PROBE_S, max(0.25, age_s / 2) if self.kind == "outage" else age_s + 1)


class Breaker(Struct, omit_defaults=True):
    hold: Hold | None = None
    probe_at: float = 0.0
    worked_at: float = 0.0
    """When the latest call that got a sound reply was sent."""
    witnesses: list[int] = []
    """Jobs whose first attempts have failed since then."""
    failing_since: float = 0.0
    failed_at: float = 0.0
    """When the latest probe that failed was sent."""
    failed_jobs: int = 0
    """How many first attempts have failed since then, the witnesses' included."""
    repeats: int = 0
    """Probes in a row that were of jobs that had failed before, and got a 500."""
    false_alarms: int = 0
    """Outages that were over at once. Each doubles the witnesses that the next one needs."""
    false_alarm_at: float = 0.0
    held_until: float = 0.0
    """When the API last came back."""

    def opens_at(self, calls: int) -> float:
        if self.hold is None:
            return 0.0
        return self.probe_at if calls == 1 else ON_REPLY

    def spend(self, now: float) -> None:
        if self.hold:
            self.probe_at = now + self.hold.probe_gap_s(now)

    def refund(self, permit: Permit) -> None:
        if self.hold and permit.at >= self.hold.since:
            self.probe_at = permit.at

    def observe(self, seen: Observation, latency_s: float) -> bool:
        """Return whether the call failed for a reason that holds the lane, or is about to."""
        reply = seen.reply
        if reply.blocked:
            if seen.sent_at >= self.worked_at:
                self._trip(reply.blocked, seen)
            return True
        if reply.outcome is not Outcome.RETRY:
            self._note_sound_reply(seen)
            return False
        self.failed_jobs += not seen.faults
        if self.hold:
            self.failed_at = seen.sent_at
            if self._jobs_are_at_fault(self.hold, seen):
                self.clear()
            return True
        if not self._has_witnesses(seen):
            return False
        # Faults come back sooner than successes, and a limiter's 503s come in runs too.
        patient = reply.overloaded or self.false_alarms > 1
        grace_s = GRACE_S if patient else min(GRACE_S, 1.5 * latency_s)
        if seen.answered_at >= self.failing_since + grace_s:
            self._trip("outage", seen)
        return self.hold is not None or not seen.faults

    def clear(self) -> None:
        self.hold, self.witnesses = None, []
        self.probe_at = self.failing_since = 0.0
        self.failed_jobs = self.repeats = 0

    def _jobs_are_at_fault(self, hold: Hold, seen: Observation) -> bool:
        """Probes rotate, so a run of repeats shows that no untried job is left to tell better."""
        if seen.permit.at > hold.since:
            self.repeats = self.repeats + 1 if seen.faults and seen.reply.crashed else 0
        return (
            hold.kind == "outage"
            and self.repeats >= WITNESSES
            and self.failed_jobs <= FEW_JOBS
            and seen.answered_at >= hold.since + FEW_JOBS_HELD_S
        )

    def _note_sound_reply(self, seen: Observation) -> None:
        if self.hold and self.hold.kind != "outage":
            # Limiters often answer before credentials are checked, so a throttle proves nothing.
            if seen.reply.outcome is Outcome.THROTTLED or seen.sent_at < self.hold.since:
                return
        elif seen.sent_at < self.failing_since:
            return
        self.worked_at = max(self.worked_at, seen.sent_at)
        if self.hold:
            self.held_until = seen.answered_at
        if self.hold and self.hold.kind == "outage" and seen.sent_at < self.hold.since + BRIEF_S:
            self.false_alarms, self.false_alarm_at = min(3, self.false_alarms + 1), seen.sent_at
        elif self.false_alarms and seen.sent_at > self.false_alarm_at + FLAKY_FOR_S:
            self.false_alarms, self.false_alarm_at = 0, 0.0
        if self.failed_jobs or self.hold:
            self.clear()

    def _has_witnesses(self, seen: Observation) -> bool:
        if seen.sent_at < self.worked_at:
            return False
        needed = WITNESSES * 2**self.false_alarms if self.worked_at else WITNESSES_IF_NEW
        if not seen.faults and seen.job not in self.witnesses and len(self.witnesses) < needed:
            self.failing_since = self.failing_since or seen.sent_at
            self.witnesses.append(seen.job)
        return len(self.witnesses) >= needed

    def _trip(self, kind: HoldKind, seen: Observation) -> None:
        if self.hold and self.hold.kind == kind:
            return
        cause = f" ({seen.reply.cause})" if seen.reply.cause else ""
        self.hold = Hold(kind, _REASONS[kind] + cause, seen.answered_at)
        self.probe_at = seen.answered_at + self.hold.probe_gap_s(seen.answered_at)
