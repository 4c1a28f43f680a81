"""What a lane has learned of an unstated limit. The rules in this package read and change it."""

from msgspec import Struct, field

from paceline.pacing.learning.call_log import CallLog
from paceline.pacing.learning.cap import LearnedCap
from paceline.pacing.learning.lockout import LearnedLockout
from paceline.pacing.learning.longer_limit import LongerLimit
from paceline.pacing.learning.noise import Noise
from paceline.pacing.learning.rate import LearnedRate
from paceline.pacing.learning.throttled_period import Burst, LastThrottle, ThrottledPeriod
from paceline.pacing.learning.window import LearnedWindow
from paceline.pacing.timeline import Timeline

Estimate = LearnedWindow | LearnedRate | LearnedCap | LearnedLockout

LONGEST_BLIP_S = 3.0
"""A longer throttled period is never taken for noise, even if the first probe ended it."""


class Prior(Struct, array_like=True):
    """What was known before the latest throttled period, so that `retract` can go back to it."""

    estimate: Estimate | None
    last_throttle: LastThrottle | None


class Knowledge(Struct, omit_defaults=True):
    """The estimate of the limit, and the evidence for the next estimate."""

    estimate: Estimate | None = field(default=None, name="belief")
    throttled_period: ThrottledPeriod | None = field(default=None, name="closure")
    last_throttle: LastThrottle | None = field(default=None, name="clue")
    marks: list[tuple[float, int]] = []
    """The latest throttled periods: when, and how many calls had been accepted by then."""
    burst: Burst = field(default_factory=Burst, name="run")
    history: Timeline = field(default_factory=Timeline)
    """When recent calls reached the API."""
    accepted: int = 0
    epoch: float = 0.0
    """When a second, longer limit would last have opened. Probes for it are timed from here."""
    accepted_by_epoch: int = 0
    since_epoch: Timeline | None = None
    """How many seconds after the epoch the calls came. A lane with no limit stops adding them."""
    longer: LongerLimit | None = None
    settled_serial: int = 0
    """Refusals of permits up to this one belong to a throttled period that is over."""
    streak: int = 0
    noise: Noise = field(default_factory=Noise)
    false_alarms: int = 0
    """Estimates dropped because slowing down did not help. Each raises the streak needed."""
    overloads: bool = False
    """The refusals are 503s."""
    depth: int = 1
    """How many calls went through before the first refusal."""
    breadth: int = 0
    """How many were in flight with the call that got it."""
    cap_failures: int = 0
    least_rate: float = 0.0
    """What the test that outgrew the last rate has shown. The next rate starts no lower."""
    prior: Prior | None = None
    longest_wait_s: float = 0.0
    """The longest throttled period that has ended in a reopening."""
    log: CallLog | None = None
    """The calls since the lane was last idle, until they are many or match no limiter."""
    guessed: bool = False
    """The estimate is a match for that log, and not a measurement."""

    @property
    def limit_seen(self) -> bool:
        """Whether the lane has been throttled and has reopened before."""
        return bool(self.estimate or self.last_throttle)

    @property
    def accepted_since_epoch(self) -> int:
        return self.accepted - self.accepted_by_epoch

    @property
    def settled_window(self) -> LearnedWindow | None:
        """The estimated window, if it has held for a whole cycle."""
        estimate = self.estimate
        if isinstance(estimate, LearnedWindow) and estimate.cycles and not estimate.doubted:
            return estimate
        return None

    @property
    def repeated_window(self) -> LearnedWindow | None:
        """The estimated window, if it was matched and the API has taken over two bursts."""
        estimate = self.estimate if self.guessed else None
        if isinstance(estimate, LearnedWindow) and estimate.stretched <= 2:
            return estimate if self.accepted_since_epoch > 2 * estimate.limit else None
        return None

    def outlasts_estimate(self, throttled: ThrottledPeriod, burst: Burst) -> bool:
        """Whether the API has been closed for so long that a second limit must be the cause."""
        estimate = self.estimate
        if window := self.settled_window:
            full = burst.accepted >= window.limit
            return throttled.length_s > window.period_s * (0.5 if full else 1)
        if window := self.repeated_window:
            return throttled.length_s > 1.4 * window.period_s
        if isinstance(estimate, LearnedWindow):
            several = self.accepted_since_epoch > 2 * estimate.limit
            return several and throttled.length_s > max(LONGEST_BLIP_S, 3 * estimate.period_s)
        if isinstance(estimate, LearnedRate) and not estimate.starved:
            if estimate.slots and not estimate.proven:
                return False  # Some counter matches most lockouts, until its first test.
            return throttled.length_s > max(LONGEST_BLIP_S, 4 / estimate.rate)
        return False

    def forget(self) -> None:
        self.estimate = self.last_throttle = self.longer = None

    def start_afresh(self, log: CallLog | None) -> None:
        """Drops the estimate, and with it what was learned of noise and caps along the way."""
        self.forget()
        self.noise, self.cap_failures, self.depth, self.log = Noise(), 0, 1, log
        self.least_rate = 0.0

    def suspect_noise(self) -> None:
        """Drops what has been learned, and starts a trial that expects heavy noise."""
        self.estimate = self.log = self.longer = None
        self.noise.start_trial(share=0.5)

    def drop_throttled_period(self) -> None:
        """Ends the throttled period without learning from it."""
        self.throttled_period, self.burst, self.last_throttle = None, Burst(), None
        self.log = None
