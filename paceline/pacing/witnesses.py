"""Chooses the job with which a stopped lane probes its API.

Neighbours in a file share their faults, so the front of the line is a poor witness. Probes use
untried jobs from all over the line, and every third one retries the job at the front, since some
APIs fail each job once.
"""

from typing import Final

from msgspec import Struct

NEXT_UNTRIED: Final = 0.0


class Witnesses(Struct, omit_defaults=True):
    failed: int = 0
    """Probes that have failed since the lane stopped."""
    step: int = 0
    """How far the search along the line has got. The next stop starts where this one ended."""
    retry_first: bool = False
    """The last stop was ended by a job that had failed before."""

    def position(self, *, retries: bool) -> float | None:
        """Where to look for a witness, as a share of the line. None retries the front."""
        if retries and self._retrying(self.retry_first):
            return None
        # 1, 1/2, 1/4, 3/4, 1/8…: each step lands in the middle of a stretch not yet sampled.
        bits = f"{self.step % 1024:b}"
        return int(bits[::-1], 2) / 2 ** len(bits) or 1.0

    def position_after_throttle(self, *, stated: bool) -> float | None:
        """Throttles are routine, so these probes keep to the line's order for as long as they can.

        Waiting out a stated `Retry-After` twice for one job's own limit would cost too much, so
        that job is not the first probe.
        """
        if self._retrying(self.retry_first or not stated):
            return None
        return NEXT_UNTRIED if self.failed < 2 else self.position(retries=False)

    def note_failure(self, *, sampled: bool) -> None:
        """`sampled` says that the probe came from somewhere along the line."""
        self.failed += 1
        self.step += sampled

    def note_success(self, *, untried: bool) -> None:
        self.retry_first = not untried and (self.retry_first or self.failed > 0)
        self.failed = 0

    def _retrying(self, first: bool) -> bool:
        return (self.failed + first) % 3 == 1
