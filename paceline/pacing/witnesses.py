"""Chooses the witness: the job with which a stopped lane probes its API.

Neighbouring rows of a file often fail for the same reason, so the front of the line is a poor test.
Probes use untried jobs from all over the line. Every third one retries the job at the front, since
some APIs fail each job once.
"""

from typing import Final

from msgspec import Struct

NEXT_UNTRIED: Final = 0.0
"""The position that asks for the first job in line that has never failed."""


class Witnesses(Struct, omit_defaults=True):
    failed: int = 0
    """Probes that have failed since the lane stopped."""
    step: int = 0
    """How far the search along the line has got. The next stop starts where this one ended."""
    retry_first: bool = False
    """The last stop was ended by a job that had failed before."""

    def position(self, *, retries: bool) -> float | None:
        """Where to look for a witness, from 0 (front) to 1 (back). None retries the front job."""
        if retries and self._retrying(self.retry_first):
            return None
        # 1, 1/2, 1/4, 3/4, 1/8…: each step lands in the middle of a stretch not yet sampled.
        bits = f"{self.step % 1024:b}"
        return int(bits[::-1], 2) / 2 ** len(bits) or 1.0

    def position_after_throttle(self, *, stated: bool) -> float | None:
        """Like `position`, but keeps to the line's order at first, since throttles are routine.

        `stated` says that the API gave a `Retry-After`. Then the first probe is not the throttled
        job: if the limit is that job's own, the whole lane would wait for it twice.
        """
        if self._retrying(self.retry_first or not stated):
            return None
        return NEXT_UNTRIED if self.failed < 2 else self.position(retries=False)

    def note_failure(self, *, sampled: bool) -> None:
        """Counts a failed probe. `sampled` says that it came from a position along the line."""
        self.failed += 1
        self.step += sampled

    def note_success(self, *, untried: bool) -> None:
        self.retry_first = not untried and (self.retry_first or self.failed > 0)
        self.failed = 0

    def _retrying(self, first: bool) -> bool:
        return (self.failed + first) % 3 == 1
