"""A burst of accepted calls, and the throttled period that ends it."""

from typing import Self

from msgspec import Struct, field

from paceline.pacing.permits import Observation, Permit

BRIEF_S = 0.5
TRANSIT_S = 0.05
"""How long a call is taken to need to reach the API, unless its reply comes sooner."""


def arrival(seen: Observation, usual_latency_s: float) -> float:
    """When a call reached the API, at the latest. A fast API's late reply may be a late call."""
    late_s = min(0.2, max(0.0, seen.latency_s - usual_latency_s)) if usual_latency_s < 0.25 else 0
    return seen.sent_at + min(seen.latency_s, TRANSIT_S + late_s)


class Burst(Struct, omit_defaults=True):
    """The calls accepted since the API last reopened, or since a learned window's cycle began."""

    opened_at: float = 0.0
    last_at: float = 0.0
    first_serial: int = 0
    accepted: int = 0
    carried: int = 0
    """Those of them that came before a throttled period that may have been noise."""
    above_cap: int = field(default=0, name="crowded")
    """Those sent with more in flight than the last refused call. They speak against a cap."""
    refused: bool = False

    def accept(self, permit: Permit, arrived_at: float, refused_in_flight: int | None) -> None:
        self.opened_at = self.opened_at or arrived_at
        self.last_at = max(self.last_at, arrived_at)
        self.first_serial = self.first_serial or permit.serial
        self.accepted += 1
        if refused_in_flight:
            # Replies in transit blur the count in flight by about a fifth.
            self.above_cap += permit.in_flight >= refused_in_flight + refused_in_flight // 5


class ThrottledPeriod(Struct, omit_defaults=True):
    """The API is refusing calls. One probe at a time looks for the moment it reopens."""

    at: float
    peak: int
    """The most calls in flight among those refused."""
    first_serial: int
    last_serial: int
    """Permits up to this one were out before the refusal was known. Later ones are probes."""
    refused_at: float
    """The API is known to have been closed until then."""
    probe_at: float = 0.0
    refusals: int = 0
    spilled: int = 0
    """Refusals of calls that were not probes."""
    overtaken: int = 0
    """Calls that left after the first refused one, and were accepted."""
    least_in_flight: int = field(default=0, name="least_crowd")
    """The fewest calls in flight among the refusals that a noise trial ignored, if any."""
    passed_in_trial: int = 0
    """The calls that were accepted during that trial."""
    stated: bool = False
    """The API says how long to wait."""
    refusal_s: float = 0.0
    """The longest that a refusal has taken to come."""

    @classmethod
    def begin(cls, seen: Observation, last_serial: int) -> Self:
        permit = seen.permit
        peak = max(permit.in_flight, min(2, 1 + last_serial - permit.serial))
        return cls(seen.sent_at, peak, permit.serial, last_serial, seen.sent_at)

    @property
    def in_flight(self) -> int:
        """How many calls in flight were one too many."""
        in_flight = self.peak - self.spilled + 1
        return max(min(2, self.peak), min(in_flight, self.least_in_flight or in_flight))

    @property
    def length_s(self) -> float:
        """How long the API is known to have refused calls."""
        return self.refused_at - self.at

    @property
    def may_be_brief(self) -> bool:
        """Whether the API asked for one second, which may be a far shorter wait rounded up."""
        return self.stated and self.length_s < BRIEF_S

    @property
    def refused_probes(self) -> int:
        return self.refusals - self.spilled

    @property
    def leaky(self) -> bool:
        """Far more calls got through behind the first refusal than were refused."""
        return self.overtaken >= 4 * self.refusals

    def is_probe(self, permit: Permit) -> bool:
        """Whether the call started after the lane had stopped."""
        return permit.serial > self.last_serial

    def is_early_probe(self, seen: Observation) -> bool:
        return self.is_probe(seen.permit) and seen.sent_at < self.at + BRIEF_S

    def is_stray(self, accepted: Observation) -> bool:
        """Count an accepted call. Return whether so many got through that nothing was closed."""
        self.overtaken += accepted.permit.serial > self.first_serial
        return self.leaky and not self.stated

    def refuse(self, seen: Observation, wait_s: float | None) -> bool:
        """Count a refusal. Return whether the next probe is yet to be planned."""
        if self.is_probe(seen.permit):
            self.refused_at, self.probe_at = max(self.refused_at, seen.sent_at), 0.0
        else:
            self.peak, self.spilled = max(self.peak, seen.permit.in_flight), self.spilled + 1
        self.refusals += 1
        self.refusal_s = max(self.refusal_s, round(seen.latency_s, 3))
        if wait_s:
            self.stated = True
            self.refused_at = max(self.refused_at, seen.sent_at + wait_s - 1)
            self.probe_at = max(self.probe_at, seen.answered_at + wait_s)
        return not self.probe_at


class LastThrottle(Struct, array_like=True):
    """What is kept of a throttled period, to compare with the next."""

    refused_at: float
    accepted: int
    """All the calls that the API had accepted by then."""
    in_flight: int
    burst_size: int


ROUNDEST_PERIODS_S = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)
SMALL_LIMIT = 20
"""Below this, each probe is a large share of a window's calls, so fewer are made."""


def rest_windows(tests: int) -> int:
    """How many windows pass before a small limit is tested again, after so many found no more."""
    return (3, 15, 45)[min(3, max(1, tests)) - 1]
