"""A reported quota that comes back all at once, or call by call as old calls expire."""

import math

from msgspec import Struct

from paceline.pacing.permits import ON_REPLY, Observation
from paceline.pacing.window import Window
from paceline.replies.reply import Outcome, Quota

RESET_MARGIN_S = 0.01
LONGEST_BLIND_WAIT_S = 900.0
LONGEST_GUESS_S = 61.0
"""Beyond this, the second that rounding costs is not worth the risk of a refusal."""


class ReportedWindow(Struct, tag="window", omit_defaults=True):
    """Lets a call go if either of two accounts has room for it.

    The first is the API's: what remained at the latest report, less the calls in flight, and one
    call to look again once the reset has passed. It is safe, but its rounding costs up to a
    second per window. The second is the lane's own `Window`, which is exact once the period is
    known. A period that is not stated is guessed from the reset that a full quota reports.
    """

    unit: str
    limit: float | None = None

    # The API's account.
    remaining: float = 0.0
    reported_at: float = 0.0
    reset_stamp: float | None = None
    resets_at: float = 0.0
    resets_late: bool = False
    """The API has refused a call after its stated reset, so it rounds down."""
    dry_looks: int = 0
    """Reports in a row that showed no room."""
    spent_at: float = 0.0

    # The lane's own account.
    own: Window | None = None
    guessed_at: float = 0.0
    trusted: bool = False
    """The period is stated or has worked."""
    others: float = 0.0
    """What other clients had used of the quota at the latest report."""
    shared_until: float = 0.0
    overdrawn_at: float = 0.0
    """When it last let a call go that the API's account had no room for."""
    credit: float = 0.0
    """How much the API accepted beyond its own account. The lane may risk as much again."""
    misses: int = 0
    """Refusals of calls that only this account allowed. A first near miss adds a second to the
    period. Any other miss sets the account aside until `muted_until`."""
    missed_at: float = 0.0
    muted_until: float = 0.0

    @property
    def period_s(self) -> float | None:
        return self.own.period_s if self.own else None

    def opens_at(self, need: float, in_flight: float, reserve: float, *, single: bool) -> float:
        """When either account has room for `need`. `single` says that it is one call's."""
        kept = reserve * (self.limit or 0.0)
        if need + in_flight <= self.remaining - kept:
            return 0.0
        own_at = ON_REPLY
        if self.own and self.limit:
            share = self.limit - kept - self.others
            own_at = max(self.muted_until, self.own.opens_at(need, share))
        look_at = min(self.resets_at, own_at)
        if single and (not in_flight or self.spent_at < look_at):
            return look_at
        overdraft = need + in_flight - max(0.0, self.remaining - kept)
        return own_at if self._admits_burst(overdraft, own_at) else ON_REPLY

    def seconds_for(self, need: float, reserve: float, now: float) -> float:
        kept = reserve * (self.limit or 0.0)
        share = (self.limit or 0.0) - kept
        shortfall = need - (max(0.0, self.remaining - kept) if now < self.resets_at else share)
        if shortfall <= 0:
            return 0.0
        period_s = self.period_s or max(0.0, self.resets_at - self.reported_at)
        first_s = self.resets_at - now if now < self.resets_at else period_s
        return first_s + (math.ceil(shortfall / share) - 1) * period_s if share > 0 else first_s

    def spend(self, amount: float, in_flight: float, now: float) -> None:
        self.spent_at = now
        if amount + in_flight > self.remaining and (now < self.resets_at or in_flight):
            self.overdrawn_at = now
        if self.own:
            self.own.spend(amount, now)

    def observe(self, quota: Quota, seen: Observation, amount: float, reserve: float) -> None:
        remaining = quota.remaining or 0.0
        refused = seen.reply.outcome is Outcome.THROTTLED
        fresh = seen.sent_at >= self.reported_at
        if self.own:
            self.own.settle(seen, amount, amount)
        if not refused:
            self.credit += amount if seen.permit.at <= self.overdrawn_at else 0.0
            self._learn_period(quota, seen, amount)
        elif remaining < amount and self.reported_at:
            self._learn_from_refusal(quota, seen, amount)
        if not self._supersedes(quota, fresh):
            return
        dry = remaining - reserve * (self.limit or 0.0) < amount
        self.dry_looks = self.dry_looks + fresh if dry else 0
        self.remaining, self.reset_stamp = remaining, quota.reset_stamp
        self.reported_at = max(self.reported_at, seen.answered_at)
        self.resets_at = seen.answered_at + self._wait_s(quota)
        if self.own and self.limit:
            self._note_others(self.own, self.limit - remaining, seen)

    def observe_unreported(self, seen: Observation, amount: float) -> None:
        """Count a call whose reply did not mention the quota."""
        self.remaining = max(0.0, self.remaining - amount)
        if self.own:
            self.own.settle(seen, amount, amount)

    def _admits_burst(self, overdraft: float, at: float) -> bool:
        """Whether the own account alone may let several calls go."""
        if not (self.own and self.trusted) or self.reported_at < self.shared_until:
            return False
        if (self.own.fastest_s or 0.0) > self.own.period_s / 20:
            return True  # The API is so slow that a single call first would waste the window.
        # After a long time without a report the limit may have changed, so one call goes first.
        return overdraft <= self.credit and at < self.reported_at + self.own.period_s / 4

    def _supersedes(self, quota: Quota, fresh: bool) -> bool:
        """Replies overtake one another. Of those that overlap, the lowest count is the latest."""
        if fresh:
            return True
        if quota.reset_stamp and self.reset_stamp and abs(quota.reset_stamp - self.reset_stamp) > 1:
            return quota.reset_stamp > self.reset_stamp
        return (quota.remaining or 0.0) <= self.remaining

    def _note_others(self, own: Window, used: float, seen: Observation) -> None:
        if used > own.spent.since(seen.sent_at - own.period_s):
            self.shared_until = seen.answered_at + 5 * own.period_s
        shared = seen.answered_at < self.shared_until
        self.others = max(0.0, used - own.used(seen.answered_at)) if shared else 0.0

    def _wait_s(self, quota: Quota) -> float:
        patience = 2.0 ** min(10, max(0, self.dry_looks - 1))
        if quota.reset_s is None:
            return min(patience, quota.window_s or LONGEST_BLIND_WAIT_S)
        if quota.reset_s <= 0:
            return max(quota.rounding_s, min(30.0, 0.1 * patience))
        late_s = min(1.0, quota.rounding_s) if self.resets_late else 0.0
        return quota.reset_s + late_s + RESET_MARGIN_S

    def _learn_period(self, quota: Quota, seen: Observation, amount: float) -> None:
        if not self.limit:
            return
        # Only a full quota's reset shows the period. Any other can still show that it is longer.
        telling = self.own or (quota.remaining or 0.0) >= self.limit - amount
        period_s = quota.window_s or (self._guess_period(quota, seen) if telling else None)
        if period_s and period_s > (self.period_s or 0.0):
            self.guessed_at, self.trusted = seen.sent_at, quota.window_s is not None
            if self.own:
                self.own.period_s = period_s
            else:
                self.own = Window(period_s)
                self.own.settle(seen, 0.0, amount)
        elif self.own and seen.sent_at >= self.guessed_at + self.own.period_s:
            self.trusted = True

    def _guess_period(self, quota: Quota, seen: Observation) -> float | None:
        if not quota.reset_s:
            return None
        # With no Date header, a timestamp was measured from the reply, and not from the call.
        undated = quota.reset_stamp is not None and quota.rounding_s <= 1
        period_s = math.ceil(quota.reset_s + (seen.latency_s if undated else -0.01))
        # A timestamp is usually rounded up, and then reads a second more than the period.
        padded = quota.reset_stamp is not None and quota.rounding_s >= 0.5 and period_s % 10 != 0
        if padded and not self.misses and 1 < period_s <= LONGEST_GUESS_S:
            return period_s - 1
        return period_s

    def _learn_from_refusal(self, quota: Quota, seen: Observation, amount: float) -> None:
        """Find which account let the call go, and correct it."""
        if seen.sent_at < self.missed_at or quota.reset_s is None:
            return
        nearly_reset = quota.reset_s <= max(1.0, quota.rounding_s)
        if self.own and seen.permit.at <= self.overdrawn_at:
            self.misses, self.missed_at = self.misses + 1, seen.answered_at
            self.trusted, self.credit = False, 0.0
            if nearly_reset and self.misses == 1:
                self.own.period_s += 1
            else:
                self.muted_until = seen.answered_at + self.own.period_s * 2 ** min(8, self.misses)
        elif seen.sent_at >= self.resets_at and self.remaining < amount:
            self.resets_late |= nearly_reset
