"""Renews a runner's leases on a thread of its own, so that no slow claim can let them expire."""

import threading
from collections.abc import Iterable
from typing import Final

from paceline.base.errors import PacelineError
from paceline.base.logs import EventLog
from paceline.base.timings import RENEW_EVERY_S
from paceline.calls.action import Call
from paceline.jobs.claims import JobSource, Lease, Report

_RETRY_S: Final = 0.5

log = EventLog(__name__)


class LeaseRenewer:
    """Holds each lease from its claim until the store has its report, and renews all together.

    The fetch loop's thread adds and releases leases. The renewing thread only takes copies.
    """

    def __init__(self, source: JobSource) -> None:
        self._source = source
        self._calls: dict[Lease, Call] = {}
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, call: Call) -> None:
        self._calls[call.claim.job, call.claim.token] = call
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="leases", daemon=True)
            self._thread.start()

    def release(self, reports: Iterable[Report]) -> None:
        for report in reports:
            self._calls.pop((report.job, report.token), None)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        wait_s = RENEW_EVERY_S
        while not self._closed.wait(wait_s):
            wait_s = RENEW_EVERY_S
            if not (calls := self._calls.copy()):
                continue
            try:
                stop = set(self._source.renew(list(calls)))
            except Exception as error:
                if not isinstance(error, PacelineError):  # The fetch loop logs an outage.
                    log.bug("renewal.failed")
                wait_s = min(wait_s, _RETRY_S)
                continue
            for lease in stop & calls.keys():
                calls[lease].stopped = True
