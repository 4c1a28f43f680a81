"""A circuit breaker: stops a lane whose account or API is broken, and probes until it works.

The stop is called a hold. It begins with an account error, with faults of several jobs in a row, or
with many refusals alike. Here a refusal is a permanent failure, such as a 400.

A block of bad jobs looks the same as a broken lane at first. So the probes use jobs from elsewhere
in the line (`witnesses.py`), and the first goes at once: a false alarm costs about one round trip.
"""

from typing import Final, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from paceline.pacing.blame import NO_WITNESS_WAIT_S
from paceline.pacing.permits import ON_REPLY, Backlog, Observation, Permit
from paceline.pacing.witnesses import Witnesses
from paceline.replies.reply import Outcome

HoldKind = Literal["outage", "credentials", "credit", "refusals"]

SLOWEST_PROBE_S: Final = 30.0
PATIENT_PROBES, PROBES_TO_DOUBLE, RAREST_PROBE_S = 120, 60, 3600.0
"""After `PATIENT_PROBES` have failed, which takes about an hour, the gap grows again. It counts
probes and not time, so that a lane that sat idle for days is still probed soon."""
FAULTS_IF_NEW, FAULTS = 3, 5
"""How many jobs must fail their first attempts in a row to suggest an outage. The lower number is
for a lane that has never worked."""
GRACE_S: Final = 3.0
"""The longest that a lane waits, after faults begin, for a success that would rule out an outage.
"""
BRIEF_S, FLAKY_FOR_S = 2.0, 600.0
"""An outage shorter than `BRIEF_S` is a false alarm, which is remembered for `FLAKY_FOR_S`."""
REFUSALS, MOST_REFUSED = 20, 40
"""`REFUSALS` alike stop a lane. Calls in flight may add more, but at most `MOST_REFUSED` jobs die.
"""
QUICK_PROBES: Final = 8
"""After refusals, this many probes go with no wait. The hold is shown once they have all failed."""
PROOF: Final = 3
"""Failed probes after which an outage is taken as proven."""
COSTLY_PROBES: Final = 6
"""The most probes to send when each failure leaves a job for a person to decide."""
FEW_JOBS: Final = 50
"""A line this short may consist of bad jobs alone."""

_REASONS: Final[dict[HoldKind, str]] = {
    "outage": "its calls are failing",
    "credentials": "the credentials are missing or rejected",
    "credit": "the account's credit is spent",
    "refusals": "every job is refused in the same way",
}


class Hold(Struct, frozen=True):
    """Why a lane is stopped, and since when."""

    kind: HoldKind
    reason: str
    since: float
    needs_resume: bool = False
    """No more probes are sent, since each might take effect unseen."""

    @classmethod
    def begin(cls, kind: HoldKind, seen: Observation) -> Self:
        cause = f" ({seen.reply.cause})" if seen.reply.cause else ""
        return cls(kind, _REASONS[kind] + cause, seen.answered_at)

    def without_probes(self) -> "Hold":
        reason = f"{self.reason}, and more calls might take effect unseen; resume to go on"
        return self if self.needs_resume else replace(self, reason=reason, needs_resume=True)

    def probe_gap_s(self, now: float) -> float:
        """The wait before the next probe. It grows with the hold's age, slower in an outage."""
        age_s = now - self.since
        return min(SLOWEST_PROBE_S, max(0.25, age_s / 2) if self.kind == "outage" else age_s + 1)


class Refusals(Struct, omit_defaults=True):
    """The refusals with one cause that one target has got since it last succeeded."""

    target: str = ""
    cause: str = ""
    serials: list[int] = []
    """Their permits' serials, so that a slow success clears only the refusals sent before it."""
    stop_at: int = REFUSALS

    def add(self, seen: Observation) -> None:
        if (seen.target, seen.reply.cause) != (self.target, self.cause):
            self.target, self.cause = seen.target, seen.reply.cause
            self.serials, self.stop_at = [], REFUSALS
        self.serials = [*self.serials[-MOST_REFUSED:], seen.permit.serial]

    def accept(self, seen: Observation) -> None:
        if self.serials and seen.target == self.target:
            self.serials = [serial for serial in self.serials if serial > seen.permit.serial]
            self.stop_at = REFUSALS


class Breaker(Struct, omit_defaults=True):
    """Watches a lane's calls, and begins and ends its holds."""

    failure_hold: Hold | None = field(default=None, name="hold")
    refusal_hold: Hold | None = None
    """Stored apart, since schema version 1 cannot read its kind and may run during an upgrade."""
    probe_at: float = 0.0
    probes: Witnesses = field(default_factory=Witnesses)
    backlog: Backlog | None = None
    """The state of the line when the last probe was chosen."""
    succeeded_at: float = 0.0
    """When the latest call that succeeded was sent."""
    worked_at: float = 0.0
    """When the latest call that showed the API to be up was sent. It need not have succeeded."""
    failing: list[int] = []
    """Jobs whose first attempts have failed since then."""
    failing_since: float = 0.0
    failed_at: float = 0.0
    """When the latest probe that failed was sent."""
    refusals: Refusals = field(default_factory=Refusals)
    by_refusals: bool = False
    """The hold began with definite refusals."""
    crashing: bool = False
    """The latest fault was a 500 or an exception, which a job's own payload can cause."""
    costly: bool = False
    """The latest failure left its job for a person to decide."""
    costly_probes: int = 0
    """How many probes of this hold have done so."""
    odd_probes: int = 0
    """Probes in a row of a broken account that got some other failure."""
    false_alarms: int = 0
    """Outages that were over at once. Each doubles the faults that the next one needs."""
    false_alarm_at: float = 0.0
    held_until: float = 0.0
    """When the API last came back, after a hold or a stop for 503s."""
    blocked_until: float = 0.0
    """When the lane last recovered from an account error that `PROOF` probes had confirmed."""

    @property
    def hold(self) -> Hold | None:
        return self.failure_hold or self.refusal_hold

    @hold.setter
    def hold(self, hold: Hold | None) -> None:
        refusals = hold is not None and hold.kind == "refusals"
        self.failure_hold, self.refusal_hold = (None, hold) if refusals else (hold, None)

    @property
    def shown(self) -> Hold | None:
        """The hold, unless it may still turn out to be a block of bad rows."""
        hold = self.hold
        testing = self.by_refusals and self.probes.failed < QUICK_PROBES
        return None if hold and testing and not hold.needs_resume else hold

    @property
    def alone(self) -> bool:
        """Whether the line is short, and has no untried job left to test a suspicion with."""
        return bool(self.backlog and not self.backlog.untried and self.backlog.waiting <= FEW_JOBS)

    @property
    def dormant(self) -> bool:
        """Whether the hold has lasted so long that its probes have become rare."""
        return self.hold is not None and self.probes.failed > PATIENT_PROBES

    def opens_at(self, calls: int) -> float:
        """A held lane lets one probe start at a time, at `probe_at`."""
        if self.hold is None:
            return 0.0
        return self.probe_at if calls == 1 and not self.hold.needs_resume else ON_REPLY

    def probe_position(self) -> float | None:
        return self.probes.position(retries=not (self.by_refusals or self.costly))

    def spend(self, now: float) -> None:
        """Schedules the next probe, as a call starts."""
        if not (hold := self.hold):
            return
        backlog = self.backlog
        gap_s = hold.probe_gap_s(now)
        if self.costly:
            gap_s = 2.0**self.costly_probes
        elif self.crashing and backlog and backlog.untried and backlog.waiting <= FEW_JOBS:
            # Try every job within NO_WITNESS_WAIT_S, so that bad jobs can be told from an outage.
            gap_s = min(gap_s, NO_WITNESS_WAIT_S / FEW_JOBS)
        elif self.dormant:
            doublings = min(10, (self.probes.failed - PATIENT_PROBES) / PROBES_TO_DOUBLE)
            gap_s = min(RAREST_PROBE_S, gap_s * 2**doublings)
        self.probe_at = now + gap_s
        refused = len(self.refusals.serials) + (backlog.waiting if backlog else MOST_REFUSED)
        if hold.kind == "refusals" and refused <= MOST_REFUSED and not self.costly:
            # So few are left that they are better reported as failed than left waiting.
            self._lift()
            self.refusals.stop_at = refused + 1

    def refund(self, permit: Permit) -> None:
        """Lets another probe go at once, if this permit was for a probe that showed nothing."""
        if self.hold and permit.at >= self.hold.since:
            self.probe_at = permit.at

    def observe(self, seen: Observation, latency_s: float) -> bool:
        """Records a call that its job is not blamed for. Returns whether the lane is at fault."""
        reply, hold = seen.reply, self.hold
        if hold and hold.kind in ("credentials", "credit") and seen.permit.at >= hold.since:
            # Another answer may be its job's own, from an account that works again.
            self.odd_probes = 0 if reply.blocked or self.by_refusals else self.odd_probes + 1
            if 0 < self.odd_probes <= PROOF:
                self.probe_at = min(self.probe_at, seen.answered_at + 1)
        if reply.blocked:
            self._note_failure(seen)
            if seen.sent_at >= self.worked_at:
                self._trip(reply.blocked, seen)
            return True
        if reply.outcome is Outcome.RETRY:
            return self._note_fault(seen, latency_s)
        if reply.outcome is Outcome.FAIL and not reply.not_found:
            return self._note_refusal(seen)
        if reply.outcome is not Outcome.THROTTLED:
            self.refusals.accept(seen)
            self.succeeded_at, self.backlog = max(self.succeeded_at, seen.sent_at), None
        self._note_api_up(seen)
        return False

    def release_to_jobs(self, now: float) -> bool:
        """Ends a long outage if so few jobs are left that their payloads could be its cause."""
        hold = self.hold
        if hold and hold.kind == "outage" and self.alone and now >= hold.since + NO_WITNESS_WAIT_S:
            self._lift()
            return True
        return False

    def clear(self) -> None:
        self._lift()
        self.refusals = Refusals()

    def _lift(self) -> None:
        self.hold, self.failing, self.by_refusals = None, [], False
        self.probe_at = self.failing_since = 0.0
        self.probes.failed = self.costly_probes = self.odd_probes = 0

    def _note_fault(self, seen: Observation, latency_s: float) -> bool:
        """Begins an outage if enough jobs have failed for long enough. True if the lane failed."""
        self._note_failure(seen)
        if self.hold:
            return True
        if not self._enough_faults(seen):
            return False
        # Wait for successes in flight, which are slower than faults. 503s get the full wait,
        # since a rate limiter also sends several in a row.
        grace_s = GRACE_S if seen.reply.overloaded else min(GRACE_S, 1.5 * latency_s)
        if self.costly or seen.answered_at >= self.failing_since + grace_s:
            self._trip("outage", seen)
        return self.hold is not None or not seen.faults

    def _note_refusal(self, seen: Observation) -> bool:
        """Begins a hold after many refusals alike. True if the job is spared and tried again."""
        if seen.pooled and not self.hold:  # Only the refusals of its single jobs will tell.
            self._note_api_up(seen)
            return False
        if self.hold and not self.by_refusals:
            self._note_api_up(seen)  # The API is up, and has let the call in.
        self.refusals.add(seen)
        refused = len(self.refusals.serials)
        if self.hold and self.by_refusals:
            probing = seen.permit.at >= self.hold.since
            self._note_failure(seen)
            return probing or refused > MOST_REFUSED
        self._note_api_up(seen)
        if refused >= self.refusals.stop_at and not self.hold:
            self._note_failure(seen)
            self._trip("credentials" if seen.status == 403 else "refusals", seen)
            self.by_refusals = True
            if self.costly and seen.sent_at > self.succeeded_at + SLOWEST_PROBE_S:
                self._stop_probing()
        return refused > MOST_REFUSED

    def _note_failure(self, seen: Observation) -> None:
        """Remembers the kind of failure and, if the call was a probe, plans the next one."""
        self.crashing, self.costly = seen.reply.crashed, seen.costly
        if not self.hold or seen.permit.at < self.hold.since:
            return
        self.failed_at = seen.sent_at
        self.probes.note_failure(sampled=self.probe_position() is not None)
        self.costly_probes += seen.costly
        if self.costly_probes >= COSTLY_PROBES:
            self._stop_probing()
        elif self.by_refusals and self.probes.failed < QUICK_PROBES:
            self.probe_at = seen.answered_at

    def _note_api_up(self, seen: Observation) -> None:
        """Records a reply that shows the API to be up, and ends the hold that it disproves."""
        hold = self.hold
        if hold and hold.kind != "outage":
            if seen.sent_at < hold.since:
                return
            # Limiters often answer before credentials are checked, so a throttle proves nothing.
            # It may be the job's own, so the next probe uses another.
            if seen.reply.outcome is Outcome.THROTTLED:
                self.probes.note_failure(sampled=self.probe_position() is not None)
                return
        elif seen.sent_at < self.failing_since:
            return
        self.worked_at = max(self.worked_at, seen.sent_at)
        if hold:
            self.held_until = seen.answered_at
            if self.probes.failed >= PROOF and hold.kind != "outage":
                self.blocked_until = seen.answered_at
            self.probes.note_success(untried=not seen.strikes)
        if hold and hold.kind == "outage" and seen.sent_at < hold.since + BRIEF_S:
            self.false_alarms, self.false_alarm_at = min(3, self.false_alarms + 1), seen.sent_at
        elif self.false_alarms and seen.sent_at > self.false_alarm_at + FLAKY_FOR_S:
            self.false_alarms, self.false_alarm_at = 0, 0.0
        failing = self.failing, self.failing_since
        if self.failing or hold:
            self._lift()
        # A limiter can answer for an API that is down. Repeats are not counted, so were these
        # faults forgotten, their jobs would use up their attempts before a new hold could begin.
        if seen.reply.outcome is Outcome.THROTTLED:
            self.failing, self.failing_since = failing

    def _enough_faults(self, seen: Observation) -> bool:
        """Counts a job's first fault. Returns whether enough jobs have failed in a row."""
        if seen.sent_at < self.worked_at:
            return False
        lasting = self.failing and seen.sent_at > self.failing_since + GRACE_S
        needed = FAULTS * 2 ** (0 if self.costly or lasting else self.false_alarms)
        needed = needed if self.worked_at else FAULTS_IF_NEW
        if not seen.faults and seen.job not in self.failing and len(self.failing) < needed:
            self.failing_since = self.failing_since or seen.sent_at
            self.failing.append(seen.job)
        return len(self.failing) >= needed

    def _trip(self, kind: HoldKind, seen: Observation) -> None:
        """Begins a hold, or changes the kind of the present one."""
        if self.hold and self.hold.kind == kind:
            return
        # A hold that only changes its kind keeps its age, and with it the pace of its probes.
        since = self.hold.since if self.hold else seen.answered_at
        if not self.hold:
            self.probe_at, self.probes.failed = seen.answered_at, 0
        self.hold, self.by_refusals = replace(Hold.begin(kind, seen), since=since), False

    def _stop_probing(self) -> None:
        self.hold = self.hold and self.hold.without_probes()
