"""Renews a worker's leases while its runner is stuck in a request to the service.

The runner renews leases in the same requests that report and claim, one request at a time. If a
connection goes silent, that request outlasts the leases, and every job would start again elsewhere.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import Final

from paceline.base.errors import Unavailable
from paceline.base.timings import LEASE_S
from paceline.jobs.claims import ClaimRequest, ClaimResponse

_STUCK_AFTER_S: Final = LEASE_S / 10
_RENEW_EVERY_S: Final = LEASE_S / 4

Leases = tuple[tuple[int, str], ...]


class LeaseKeeper:
    """The runner's thread calls `exchange`, and another thread calls `renew_if_stuck`.

    A lease is held from its claim until the service has its report, so an outcome that is stuck
    on the way is covered too. The lock guards the leases, and is never held during a request.
    """

    def __init__(
        self,
        exchange: Callable[[ClaimRequest], ClaimResponse],
        renew: Callable[[str, Leases], None],
    ) -> None:
        """`renew` needs a connection of its own, with a timeout well under a lease."""
        self._exchange = exchange
        self._renew = renew
        self._lock = threading.Lock()
        self._lane_of: dict[tuple[int, str], str] = {}
        self._asked_at = math.inf

    def exchange(self, request: ClaimRequest) -> ClaimResponse:
        ended = [(report.job, report.token) for report in request.reports]
        self._asked_at = time.monotonic()
        try:
            grant = self._exchange(request)
            with self._lock:
                self._lane_of |= {(claim.job, claim.token): request.lane for claim in grant.claims}
            return grant
        except Unavailable:
            ended = []  # The runner will report them again. After any other error it drops them.
            raise
        finally:
            self._asked_at = math.inf
            with self._lock:
                for lease in ended:
                    self._lane_of.pop(lease, None)

    def renew_if_stuck(self) -> float:
        """Returns the seconds until it should be called again."""
        if time.monotonic() < self._asked_at + _STUCK_AFTER_S:
            return _STUCK_AFTER_S / 2
        by_lane: dict[str, list[tuple[int, str]]] = {}
        with self._lock:
            for lease, lane in self._lane_of.items():
                by_lane.setdefault(lane, []).append(lease)
        for lane, leases in by_lane.items():
            self._renew(lane, tuple(leases))
        return _RENEW_EVERY_S
