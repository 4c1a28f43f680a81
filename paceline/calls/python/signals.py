"""What a task raises to say more than "try again"."""

import math
from datetime import timedelta


class Throttled(Exception):
    """The API refused for pace. The job waits without using an attempt, and its lane slows down."""

    def __init__(self, retry_after: float | str | timedelta | None = None) -> None:
        """`retry_after` is in seconds. Without a usable one, the limit is learned."""
        super().__init__(retry_after)
        if isinstance(retry_after, timedelta):
            retry_after = retry_after.total_seconds()
        try:
            seconds = math.nan if retry_after is None else float(retry_after)
        except (TypeError, ValueError):
            seconds = math.nan
        self.retry_after_s = seconds if 0 < seconds < math.inf else None


class PermanentFailure(Exception):
    """Trying again will not help. The job becomes a dead letter at once."""
