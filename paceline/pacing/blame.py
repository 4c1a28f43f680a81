"""Decides whether a failed call is its job's fault, by comparing it with other jobs' calls.

A job is at fault if it fails in the same way again after another job of its target has succeeded.
For example: job A gets a 500, job B then gets a 200, and A gets another 500. The API works, so A is
blamed. The rule is the same for HTTP, tasks and commands, and needs no knowledge of an API.
`hold.py` has the other half: when unrelated jobs all fail alike, the lane is at fault.
"""

from enum import Enum, auto
from typing import Final, NamedTuple

from msgspec import Struct, field

from paceline.pacing.permits import ON_REPLY, Observation, Room, Strike, Strikes
from paceline.replies.reply import Outcome, Reply

NO_WITNESS_WAIT_S: Final = 30.0
"""How long the last jobs of a line must keep failing before weaker evidence counts against them."""
_CHANCE_REPEATS: Final = 3
"""A lane that runs at its limit can have one job throttled this often by bad luck alone."""
_MANY_CALLS: Final = 50
"""Two throttles this many calls apart are unlikely both to be the limit's."""
_WITNESSES: Final = 4
"""How many other jobs must succeed to show that a throttle applied to one job only."""


class Blame(Enum):
    UNKNOWN = auto()
    """Nothing points either way. A fault uses an attempt, and a throttle does not."""
    LANE = auto()
    """The job uses no attempt, and goes back in line."""
    JOB = auto()
    """The job backs off or dies alone, and the lane's pace is not touched."""


class Verdict(Struct, frozen=True):
    """Whose fault a call's failure was. The job's lifecycle acts on it."""

    blame: Blame = Blame.UNKNOWN
    strikes: Strikes | None = None
    """What the job should remember of its failures. None leaves that as it is."""
    repeats: int = 0
    """How often the job has now repeated this kind of failure while others worked."""
    suspected: bool = False
    """A throttle that may be the job's own. The lane tests that before it learns from it."""


class LaneFacts(NamedTuple):
    """The state of the lane when a call failed, as far as blame depends on it."""

    serial: int
    """The serial number of its latest permit."""
    held: bool
    alone: bool
    """The line is short, and has no untried job left to compare with."""
    room: Room
    limit_explains: bool
    """A limit that the lane has met before could have kept it shut since its last success."""
    blocked_until: float
    """When the lane last recovered from a broken account."""


def may_be_limiter(reply: Reply) -> bool:
    """Whether the reply could come from a rate limiter. Some, such as nginx, answer 503."""
    return (reply.outcome is Outcome.THROTTLED or reply.overloaded) and not reply.blocked


def failure_kind(reply: Reply) -> str | None:
    """Returns "account", "throttle" or "fault". None for a success or a permanent failure."""
    if reply.blocked:
        return "account"
    if may_be_limiter(reply):
        return "throttle"
    return "fault" if reply.outcome is Outcome.RETRY else None


class OwnThrottles(Struct, omit_defaults=True):
    """Tests whether the API throttles single jobs, as with a limit per recipient.

    One success by another job proves nothing, since the lane's limit may have had room for just one
    call. So after a suspicious throttle, the next `_WITNESSES` calls go to jobs from elsewhere in
    the line. If they all succeed, the test is `confirmed`, and later throttles are presumed to be
    their jobs' own too. That lasts until a witness is throttled, or a throttled job succeeds.
    """

    serial: int = 0
    """The latest permit when the test began. Later ones are the witnesses'."""
    owed: int = 0
    """How many witnesses have yet to succeed. 0 when no test is running."""
    confirmed: bool = False

    def accept(self, seen: Observation) -> bool:
        """Records a success. Returns whether it completes a test."""
        if "throttle" in seen.strikes:
            self.owed, self.confirmed = 0, False
        if not self.owed or seen.permit.serial <= self.serial:
            return False
        self.owed -= 1
        self.confirmed |= not self.owed
        return not self.owed

    def opens_at(self, calls: int, in_flight: int) -> float:
        """Keeps a test to a few calls at a time, so that witnesses are left for the next one."""
        return ON_REPLY if self.owed and in_flight + calls > 2 * _WITNESSES else 0.0

    def explain(self, seen: Observation, repeated: bool, last_serial: int) -> bool:
        """Records a throttle that the lane had room for. Returns whether it may be the job's."""
        if self.owed and seen.permit.serial > self.serial and not (self.confirmed and repeated):
            self.owed, self.confirmed = 0, False
            return False
        # A job's first throttle always needs a test, and its later ones only before a test passes.
        if not self.owed and repeated != self.confirmed:
            self.serial, self.owed = last_serial, _WITNESSES
        return self.confirmed or self.owed > 0


class Evidence(Struct, omit_defaults=True):
    """A lane's record of successes, against which each failure is compared."""

    worked: dict[str, int] = {}
    """By target, the serial of the latest success. Targets can differ in URL and credentials."""
    admitted: int = 0
    """The latest call that got past the API's limiter and then failed."""
    throttles: OwnThrottles = field(default_factory=OwnThrottles)

    def note_success(self, target: str, serial: int) -> None:
        self.worked[target] = max(self.worked.get(target, 0), serial)

    def judge(self, seen: Observation, lane: LaneFacts) -> Verdict:
        """Decides whether a call's job is to blame, and updates the job's strikes.

        A first failure is never blamed. A repeat is, in three cases:
        - No witness is left, the job has failed for `NO_WITNESS_WAIT_S`, and a later job succeeded.
        - It is a throttle, another job has succeeded in between, and the lane had room. Besides,
          `OwnThrottles` must confirm it, unless it has come too often for chance.
        - It is a fault or an account error, and another job has succeeded in between.

        Never returns `Blame.LANE`, which is for `Pace.observe` to decide.
        """
        if (kind := failure_kind(seen.reply)) is None:
            return Verdict()
        strike = seen.strikes.get(kind)
        # A job blamed for an account error dies, so forget strikes from when every job got one.
        if strike and kind == "account" and not strike.blamed and strike.at <= lane.blocked_until:
            strike = None
        limiter = may_be_limiter(seen.reply)
        if strike is None:
            first = Strike(seen.permit.serial, lane.serial, seen.answered_at)
            suspected = limiter and self._own_throttle(seen, False, lane)
            return Verdict(strikes={**seen.strikes, kind: first}, suspected=suspected)
        worked = max(self.worked.get(seen.target, 0), self.admitted if limiter else 0)
        # A call that was sent after this job last failed has succeeded.
        passed_since = worked > strike.last_serial and seen.sent_at >= lane.blocked_until
        # Weaker evidence: the success may have been in flight together with the first failure.
        overtaken = worked > strike.serial and seen.answered_at > strike.at + NO_WITNESS_WAIT_S
        suspected = False
        # The lane's limit explains a throttle, unless the API had room then or the last time.
        had_room = strike.repeats or self.admitted >= seen.permit.serial - 1
        limited = limiter and lane.limit_explains and not had_room
        if lane.alone and overtaken and not limited:
            repeated = blamed = True
        elif limiter:
            repeated = passed_since and (
                lane.room != "none" or worked > strike.last_serial + _MANY_CALLS
            )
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
