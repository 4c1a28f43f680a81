"""Runs the jobs of whichever lanes it is told to attend. One per process."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Final

from paceline.base.logs import EventLog
from paceline.calls.action import Caller
from paceline.config.targets import Target
from paceline.engine.clock import Offset
from paceline.engine.fetch_loop import FetchLoop
from paceline.engine.in_flight import InFlightCall
from paceline.engine.thread_pool import ThreadPool
from paceline.jobs.claims import UNSTARTED, ClaimRequest, ClaimResponse, Report, Result
from paceline.replies import Outcome, Reply

SLOTS: Final = 1024
MEMORY_BYTES: Final = 96_000_000
"""For the payloads and likely replies of the calls in flight."""
_LAST_REPORT_S: Final = 0.8
log = EventLog(__name__)


class Runner:
    """The first caller of `attend` works a shift. Later ones add their lanes to it and leave.

    So a process has one loop that talks to the store, and its batches grow with the load.
    """

    def __init__(
        self,
        targets: Mapping[str, Target],
        exchange: Callable[[ClaimRequest], ClaimResponse],
        hand_back: Callable[[dict[str, list[Report]]], None],
        slots: int = SLOTS,
    ) -> None:
        """`hand_back` tells the dispatcher of lanes left with work, and of unsaved reports."""
        host = os.environ.get("K_REVISION") or socket.gethostname()
        self.name = f"{host}:{os.getpid()}:{os.urandom(2).hex()}"  # Containers share pids.
        self.exchange = exchange
        self.hand_back = hand_back
        self.slots = slots
        self.targets = targets
        self.crew = ThreadPool(2 * slots)
        self.offset = Offset()
        self.stopping = False
        self.abandoning = False
        self._reply_bytes = 1.0
        self._callers: dict[str, Caller] = {}
        self._warm = False
        self._changed = threading.Condition()
        self._shifts: list[FetchLoop] = []

    def attend(self, lanes: Iterable[str], claim_for_s: float, finish_in_s: float) -> None:
        """Starts calls for at most `claim_for_s`, and returns once none is in flight."""
        self._warm_up()
        with self._changed:
            if self.stopping or (self._shifts and self._shifts[-1].offer(lanes)):
                return
            now = time.monotonic()
            shift = FetchLoop(self, now + claim_for_s, now + finish_in_s, lanes)
            self._shifts.append(shift)
        try:
            shift.work()
        finally:
            with self._changed:
                self._shifts.remove(shift)
                self._changed.notify_all()

    @property
    def in_flight(self) -> int:
        return sum(shift.in_flight for shift in list(self._shifts))

    @property
    def free(self) -> int:
        """How many more calls may start."""
        spare_bytes = MEMORY_BYTES - sum(shift.payload_bytes for shift in list(self._shifts))
        return max(0, min(self.slots, math.ceil(spare_bytes / self._reply_bytes)) - self.in_flight)

    def note_reply(self, size: int) -> None:
        self._reply_bytes += (size + 1 - self._reply_bytes) / 8

    def stop(self, wait_s: float, abandon: bool = True) -> bool:
        """Claims nothing more, and says whether the calls in flight ended in time.

        With `abandon`, the rest are told to stop and their jobs go back in line at once.
        """
        self.stopping = True
        if self._wait_for_shifts(wait_s):
            return True
        if abandon:
            self.abandoning = True
            self._wait_for_shifts(_LAST_REPORT_S)
        return False

    def _wait_for_shifts(self, wait_s: float) -> bool:
        with self._changed:
            for shift in self._shifts:
                shift.offer(())
            return self._changed.wait_for(
                lambda: not self._shifts, min(wait_s, threading.TIMEOUT_MAX)
            )

    def fly(self, flight: InFlightCall) -> Report:
        call, target, sent_at = flight.call, flight.call.claim.target, time.monotonic()
        try:
            stale = call.stopped or sent_at > flight.start_by
            result = UNSTARTED if stale else self._caller(target)(call)
        except BaseException as error:  # Whatever it was, it must harm no other job.
            log.bug("call.crashed", target=target, job=call.claim.id)
            reply = Reply(Outcome.RETRY, cause=f"Paceline failed with {type(error).__name__}")
            result = Result(reply, outcome_lost=True)
        return flight.report(result, sent_at, time.monotonic())

    def _warm_up(self) -> None:
        """Imports happen before the first permit is spent, or its call would be late for it."""
        if not self._warm:
            for target in self.targets:
                with suppress(Exception):  # Its calls will say what is wrong.
                    self._caller(target)
            self._warm = True

    def _caller(self, target: str) -> Caller:
        if target not in self._callers:
            self._callers.setdefault(target, self.targets[target].action.caller())
        return self._callers[target]
