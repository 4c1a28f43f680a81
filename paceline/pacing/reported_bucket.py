"""A reported quota that refills gradually."""

from msgspec import Struct

from paceline.pacing.permits import ON_REPLY, Observation
from paceline.replies.reply import Quota

HEADROOM = 0.01
"""The share of the bucket that is left in it, against calls that overtake one another."""


class ReportedBucket(Struct, tag="bucket", omit_defaults=True):
    """A copy of the API's bucket: drawn on at each permit, and corrected by each report."""

    unit: str
    limit: float
    level: float = 0.0
    level_at: float = 0.0
    refill_per_s: float = 0.0
    reported_at: float = 0.0
    fullest: tuple[float, float] | None = None
    """What remained at the fullest report, and the seconds to its reset."""

    @property
    def period_s(self) -> float | None:
        if not self.refill_per_s:
            return None
        period_s = self.limit / self.refill_per_s
        return next((s for s in (1, 60, 3600, 86400) if abs(period_s / s - 1) < 0.12), period_s)

    @property
    def resets_at(self) -> float:
        return self.level_at + (self.period_s or 0.0)

    def level_by(self, now: float) -> float:
        return min(self.limit, self.level + self.refill_per_s * max(0.0, now - self.level_at))

    def opens_at(self, need: float, in_flight: float, reserve: float, *, single: bool) -> float:
        wanted = need + (reserve + HEADROOM) * self.limit
        if single:
            wanted = min(wanted, self.limit)
        if wanted <= self.level:
            return 0.0
        if wanted > self.limit or not self.refill_per_s:
            return self.level_at + 1.0 if single else ON_REPLY
        return self.level_at + (wanted - self.level) / self.refill_per_s

    def seconds_for(self, need: float, reserve: float, now: float) -> float:
        shortfall = need + reserve * self.limit - self.level_by(now)
        return max(0.0, shortfall) / self.refill_per_s if self.refill_per_s else 0.0

    def spend(self, amount: float, in_flight: float, now: float) -> None:
        self.level, self.level_at = self.level_by(now) - amount, max(now, self.level_at)

    def observe(self, quota: Quota, seen: Observation, spent_since: float) -> None:
        remaining = quota.remaining or 0.0
        self._learn_refill(quota, self.limit - remaining)
        if quota.reset_s and not (self.fullest and remaining < self.fullest[0]):
            self.fullest = remaining, quota.reset_s
        now = max(seen.answered_at, self.level_at)
        reported = remaining + self.refill_per_s * (now - seen.sent_at) - spent_since
        level = self.level_by(now)
        # A lower level is taken at once. A higher one may come from a call that overtook others.
        weight = 1.0 if reported < level or not spent_since or not self.reported_at else 0.2
        self.level = min(self.limit, level + weight * (reported - level))
        self.level_at, self.reported_at = now, max(self.reported_at, seen.answered_at)

    def is_disproved_by(self, quota: Quota) -> bool:
        """Whether the API only borrows a bucket's headers, and counts in windows.

        A bucket that is much emptier takes longer to fill. A window's end comes no later.
        """
        if not (self.fullest and quota.reset_s) or quota.window_s:
            return False
        remaining, reset_s = self.fullest
        emptier = remaining - (quota.remaining or 0.0) >= self.limit / 4
        return emptier and 2 * quota.rounding_s < quota.reset_s <= reset_s

    def drain(self) -> None:
        """Empties the copy after a throttle, since a call cost more than estimated."""
        self.level = min(self.level, 0.0)

    def _learn_refill(self, quota: Quota, missing: float) -> None:
        if quota.window_s:
            self.refill_per_s = self.limit / quota.window_s
        elif quota.reset_s and missing > 0:
            # The emptier the bucket, the less rounding matters, and the more the report counts.
            weight = min(1.0, missing / self.limit) if self.refill_per_s else 1.0
            self.refill_per_s += weight * (missing / quota.reset_s - self.refill_per_s)
