"""Decides whether a failed call is its job's fault or its lane's, from what other jobs got.

A job is at fault if it fails in the same way again after another job of its target has succeeded.
The rule is the same for HTTP, tasks and commands, and does not depend on an API's wording.
`hold.py` has the other half: when unrelated jobs all fail alike, the lane is at fault.
"""

from enum import Enum, auto
from typing import Final, NamedTuple

from msgspec import Struct, field

from paceline.pacing.permits import Observation, Room, Strike, Strikes
from paceline.replies.reply import Outcome, Reply

NO_WITNESS_WAIT_S: Final = 30.0
"""How long the last jobs of a line must keep failing before weaker evidence counts against them."""
_CHANCE_REPEATS: Final = 3
"""Throttles that bad luck alone can bring one job, at the edge of a limit."""
_WITNESSES: Final = 4


class Blame(Enum):
    UNKNOWN = auto()
    """Nothing points either way. A fault uses an attempt, and a throttle does not."""
    LANE = auto()
    """The job pays nothing, and goes back in line."""
    JOB = auto()
    """The job backs off or dies alone, and the lane's pace is not touched."""


class Verdict(Struct, frozen=True):
    blame: Blame = Blame.UNKNOWN
    strikes: Strikes | None = None
    """What the job should remember of its failures. None leaves that as it is."""
    repeats: int = 0
    """How often the job has now repeated this kind of failure while others worked."""
    suspected: bool = False
    """A throttle that may be the job's own. The lane tests that before it learns from it."""


class LaneFacts(NamedTuple):
    """How the lane stood when a call failed."""

    serial: int
    """Its latest permit."""
    held: bool
    alone: bool
    """The line is short, and has no untried job left to compare with."""
    room: Room
    limit_seen: bool
    """The lane has been throttled and has reopened before."""
    blocked_until: float
    """When the lane last recovered from a broken account."""


def may_be_limiter(reply: Reply) -> bool:
    return (reply.outcome is Outcome.THROTTLED or reply.overloaded) and not reply.blocked


def failure_kind(reply: Reply) -> str | None:
    """The kind of a failure that is worth another call. None for a success or a plain refusal."""
    if reply.blocked:
        return "account"
    if may_be_limiter(reply):
        return "throttle"
    return "fault" if reply.outcome is Outcome.RETRY else None


class OwnThrottles(Struct, omit_defaults=True):
    """Tests whether the API throttles single jobs, as with a limit per recipient.

    A limiter with room for one call also lets a witness pass and then refuses the suspect. So
    after the first such refusal, a few calls go to jobs from elsewhere in the line. If they all
    pass, the API had room, and later throttles are presumed to be their jobs' own too. That lasts
    until an unrelated job is throttled, or a throttled job succeeds.
    """

    serial: int = 0
    """The latest permit when the test began. Later ones are the witnesses'."""
    owed: int = 0
    """The witnesses that have yet to pass."""
    confirmed: bool = False

    def accept(self, seen: Observation) -> bool:
        """Takes in a success. Returns whether it completes a test."""
        if "throttle" in seen.strikes:
            self.owed, self.confirmed = 0, False
        if not self.owed or seen.permit.serial <= self.serial:
            return False
        self.owed -= 1
        self.confirmed |= not self.owed
        return not self.owed

    def explain(self, seen: Observation, repeated: bool, last_serial: int) -> bool:
        """Takes in a throttle that the lane had room for. Returns whether it may be the job's."""
        if self.owed and seen.permit.serial > self.serial and not (self.confirmed and repeated):
            self.owed, self.confirmed = 0, False
            return False
        # A job's first throttle always needs a test, and its later ones only before a test passes.
        if not self.owed and repeated != self.confirmed:
            self.serial, self.owed = last_serial, _WITNESSES
        return self.confirmed or self.owed > 0


class Evidence(Struct, omit_defaults=True):
    """What a lane's successes show. Calls are ordered by their permits' serial numbers."""

    worked: dict[str, int] = {}
    """The latest call that succeeded, by target. Two targets can differ in URL and credentials."""
    throttles: OwnThrottles = field(default_factory=OwnThrottles)

    def note_success(self, target: str, serial: int) -> None:
        self.worked[target] = max(self.worked.get(target, 0), serial)

    def judge(self, seen: Observation, lane: LaneFacts) -> Verdict:
        """Weighs a call against its job's earlier failures. Never returns `Blame.LANE`."""
        if (kind := failure_kind(seen.reply)) is None:
            return Verdict()
        strike = seen.strikes.get(kind)
        # Blame for a broken account is final, so what all jobs got for a while must not count.
        if strike and kind == "account" and not strike.blamed and strike.at <= lane.blocked_until:
            strike = None
        limiter = may_be_limiter(seen.reply)
        if strike is None:
            first = Strike(seen.permit.serial, lane.serial, seen.answered_at)
            suspected = limiter and self._own_throttle(seen, False, lane)
            return Verdict(strikes={**seen.strikes, kind: first}, suspected=suspected)
        worked = self.worked.get(seen.target, 0)
        passed_since = worked > strike.last_serial and seen.sent_at >= lane.blocked_until
        # Calls that are in flight together can arrive in any order, so this is only a hint.
        overtaken = worked > strike.serial and seen.answered_at > strike.at + NO_WITNESS_WAIT_S
        suspected = False
        if lane.alone and overtaken and not (limiter and lane.limit_seen):
            repeated = blamed = True
        elif limiter:
            repeated = passed_since and lane.room != "none"
            blamed = repeated or strike.blamed
            if blamed and strike.repeats < _CHANCE_REPEATS:
                suspected = self._own_throttle(seen, True, lane)
                blamed = suspected and self.throttles.confirmed
        else:
            repeated = blamed = passed_since or (strike.blamed and not lane.held)
        serial = lane.serial if passed_since else strike.last_serial
        repeats = strike.repeats + (repeated or blamed)
        strike = Strike(strike.serial, serial, strike.at, repeats, strike.blamed or blamed)
        blame = Blame.JOB if blamed else Blame.UNKNOWN
        return Verdict(blame, {**seen.strikes, kind: strike}, repeats, suspected)

    def _own_throttle(self, seen: Observation, repeated: bool, lane: LaneFacts) -> bool:
        if lane.room != "plenty":
            self.throttles.owed = 0
            return False
        return self.throttles.explain(seen, repeated, lane.serial)
