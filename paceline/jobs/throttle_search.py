"""Tells a job that gets its whole batch throttled from a limit, among a queue's last batches.

Earlier on, other batches pass, and the throttled one is blamed and halved. At the end there are no
others, so one job is sent by itself as a witness. Under a limit it waits like the rest, which costs
one call. If it passes at its first try, the batch may have held the cause, and a few are halved.
Halving goes on for as long as the halves pass sooner than a limit would let them.

Once a call has been blamed, the API is known to throttle some jobs. A few batches are then halved
at their second throttle, since waiting for proof at each level would teach the lane a false limit.
"""

from typing import Final, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

Cut = Literal["halves", "witness"]

_HALVINGS: Final = 4
"""How many batches are halved on the strength of one part that passed."""
_AFTER_BLAME: Final = 8
"""How many are halved on the strength of one call that was blamed."""
_SOON, _LATE = 5, 15
"""Throttles before a witness is sent. The second is for a stop that a known limit may explain, and
is more than a limit by the minute would cost."""
_LONG_STOP_S: Final = 900.0
"""A witness may be a bad job itself, so more follow once a stop has lasted this long."""


class ThrottleSearch(Struct, frozen=True, omit_defaults=True):
    throttles: int = 0
    """Calls that were throttled since one last passed."""
    witness_at: int = 0
    """How many there were when the latest witness was parted from its batch."""
    halvings: int = 0
    """How many more batches may be halved at once."""
    confirmed: bool = False
    """A half passed just after others were throttled, and nothing has spoken for a limit since."""
    credit: int = 0
    """How many more batches may be halved on the strength of the latest blame."""

    def after_blame(self) -> Self:
        return replace(self, credit=_AFTER_BLAME)

    def after_repeat(self) -> tuple[Self, Cut]:
        """Halves a batch that was throttled again, which takes `credit`."""
        return replace(self, credit=self.credit - 1), "halves"

    def after_pass(self, jobs: int, *, fresh_part: bool) -> "ThrottleSearch":
        """`fresh_part` says that the call was the first of a part of a throttled batch."""
        if not fresh_part:
            return ThrottleSearch(credit=self.credit)
        if self.confirmed or (self.halvings and self.throttles):
            return ThrottleSearch(halvings=_HALVINGS, confirmed=True, credit=self.credit)
        halvings = _HALVINGS if jobs == 1 else max(1, self.halvings)
        return ThrottleSearch(halvings=halvings, credit=self.credit)

    def after_throttle(
        self, jobs: int, shut_s: float, *, explained: bool
    ) -> tuple[Self, Cut | None]:
        """Counts a throttled call of so many jobs, and says how to part them.

        The lane has been stopped for `shut_s`. `explained` says that a known limit could be why.
        """
        after = replace(self, throttles=self.throttles + 1)
        if jobs == 1:
            return after, None
        if self.halvings:
            return replace(after, halvings=self.halvings - 1), "halves"
        if self.witness_at and not self.confirmed and shut_s < _LONG_STOP_S:
            return after, None
        wary = explained and not (self.confirmed or self.witness_at)
        if after.throttles < self.witness_at + (_LATE if wary else _SOON):
            return after, None
        return replace(after, witness_at=after.throttles), "witness"
