"""Chooses the way in for a single job."""

import time
from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from paceline.errors import Unavailable
from paceline.jobs.submission import Submission, prepare
from paceline.operations import jobs
from paceline.operations.connect import BrokerFinder
from paceline.operations.operation import Backend
from paceline.operations.site import Site
from paceline.operations.waker import Waker
from paceline.pipeline import topology
from paceline.pipeline.messages import Envelope
from paceline.store.jobs.dispatch import last_beat
from paceline.store.jobs.shared_intake import SharedIntake
from paceline.store.lanes.status import is_stalled

_BURST_GAP_S: Final = 0.005
"""A job this soon after the last would only be passed on by the function, at an invocation each."""
_KNOWN_FOR_S: Final = 1.0
_AVOID_FOR_S: Final = 30.0


class Submitter:
    """A lone job goes to the jobs topic, for the function to call at once.

    A burst goes to the nearest durable place: a store on this machine, or else the task queue.
    """

    def __init__(self, backend: Backend, brokers: BrokerFinder) -> None:
        if isinstance(backend, Site):
            waker, intake = Waker(backend.wake_dispatcher), SharedIntake(backend.db)
            backend = replace(backend, wake_dispatcher=waker, intake=intake)
        self._backend = backend
        self._brokers = brokers
        self._burst_until = self._known_until = 0.0
        self._served = False

    def submit(self, job: Submission) -> str | None:
        """Returns the payload's digest if the store has yet to check the id against it."""
        digest = self._submit(job, in_burst=time.monotonic() < self._burst_until)
        self._burst_until = time.monotonic() + _BURST_GAP_S
        return digest

    def _submit(self, job: Submission, in_burst: bool) -> str | None:
        site = self._backend
        if not isinstance(site, Site):
            return self._record(job)
        # Only the store can tell whether an id is taken.
        if (in_burst or job.origin == "named") and self._has_served_store(site):
            try:
                return self._record(job)
            except Unavailable:
                self._served, self._known_until = False, time.monotonic() + _AVOID_FOR_S
                if not self._brokers.find():
                    raise
        broker, prepared = self._brokers.find(), prepare(job, site.target(job.target))
        # Pub/Sub keeps no order, so a job that needs one takes its place in the store now.
        if not broker or prepared.order_key:
            return self._record(job)
        broker.send(topology.TASK_QUEUE if in_burst else topology.JOBS, Envelope(jobs=[job]))
        return prepared.digest

    def _has_served_store(self, site: Site) -> bool:
        """With only an emulator's address, this folder's store may not be the pipeline's."""
        if site.db.is_sqlite and time.monotonic() > self._known_until:
            self._served = False
            with suppress(Unavailable):
                self._served = not is_stalled(site.db.read(last_beat), time.time())
            self._known_until = time.monotonic() + _KNOWN_FOR_S
        return self._served

    def _record(self, job: Submission) -> str | None:
        jobs.submit(self._backend, [job])
        return None
