"""Claims the jobs of the lanes that it is woken for, and makes their calls. One per process."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Final

from paceline.base import open_files
from paceline.base.logs import EventLog
from paceline.base.thread_pool import ThreadPool
from paceline.base.timings import LEASE_S
from paceline.calls.action import Call, Caller
from paceline.config.targets import Target
from paceline.engine.claim_size import ClaimSize
from paceline.engine.fetch_loop import FetchLoop
from paceline.engine.in_flight import ClockOffset, InFlightCall
from paceline.engine.slots import ClaimedCall, Slots
from paceline.engine.steps import caller_of
from paceline.jobs.claims import UNSTARTED, JobSource, Report, Result
from paceline.replies import Outcome, Reply

SLOTS: Final = 1024
MEMORY_BYTES: Final = 96_000_000
"""For the payloads and likely replies of the calls in flight."""
_THREADS_PER_SLOT: Final = 2
"""A call that outruns its timeout gives up its slot, but its thread cannot be killed."""
_LAST_REPORT_S: Final = 0.8

log = EventLog(__name__)


def new_runner_name() -> str:
    host = os.environ.get("K_REVISION") or socket.gethostname()
    return f"{host}:{os.getpid()}:{os.urandom(2).hex()}"  # Containers share pids.


class Runner:
    """Runs a `FetchLoop` on the thread of the first caller of `run_lanes`.

    Later callers add their lanes to that loop and return. So one thread talks to the store, and
    its batches grow with the load. A second loop starts only once the first has stopped claiming.
    Calls run on `_pool`. `_changed` guards the list of loops.
    """

    def __init__(
        self,
        targets: Mapping[str, Target],
        source: JobSource,
        hand_back: Callable[[dict[str, list[Report]]], None],
        slots: int = SLOTS,
        name: str = "",
    ) -> None:
        """`hand_back` tells the dispatcher of lanes left with work, and of unsaved reports."""
        self.name = name or new_runner_name()
        self.source = source
        self.hand_back = hand_back
        self.slots = Slots(min(slots, open_files.most_calls()))
        self.share = 1.0
        """How much of a lane's ceiling to use. A host leaves the rest to another runner."""
        self.targets = targets
        self.threads = _THREADS_PER_SLOT * self.slots.size
        self._pool = ThreadPool(self.threads)
        self.offset = ClockOffset()
        self.claim_size = ClaimSize()
        self.stopping = False
        self.abandoning = False
        self._reply_bytes = 1.0
        self._callers: dict[str, Caller] = {}
        self._overdue_at: dict[int, float] = {}
        """For each call that a thread is making. Each thread writes only its own entry."""
        self._warm = False
        self._changed = threading.Condition()
        self._loops: list[FetchLoop] = []

    def run_lanes(
        self, lanes: Iterable[str], claim_for_s: float = math.inf, finish_in_s: float = math.inf
    ) -> None:
        """Starts calls for at most `claim_for_s`, and returns once none is in flight."""
        self._warm_up()
        with self._changed:
            if self.stopping or (self._loops and self._loops[-1].offer(lanes)):
                return
            now = time.monotonic()
            loop = FetchLoop(self, now + claim_for_s, now + finish_in_s, lanes)
            self._loops.append(loop)
        try:
            loop.run()
        finally:
            with self._changed:
                self._loops.remove(loop)
                self._changed.notify_all()

    @property
    def in_flight(self) -> int:
        return sum(loop.in_flight for loop in list(self._loops))

    @property
    def free(self) -> int:
        """How many more calls have memory, and a slot and a thread now or in a moment."""
        spare_bytes = MEMORY_BYTES - sum(loop.payload_bytes for loop in list(self._loops))
        fitting = math.ceil(spare_bytes / self._reply_bytes)
        at_once = min(self.slots.size, self.threads - self._hung(0))
        return max(0, min(at_once + self._prefetch, fitting) - self.in_flight)

    @property
    def is_stuck(self) -> bool:
        """Whether calls that are long overdue hold every thread, so that nothing can start."""
        return self._hung(for_s=LEASE_S / 2) >= self.threads

    def note_reply(self, size: int) -> None:
        self._reply_bytes += (size + 1 - self._reply_bytes) / 8

    def stop(self, wait_s: float, abandon: bool = True) -> bool:
        """Claims nothing more, and returns whether the calls in flight ended in time.

        With `abandon`, the rest are told to stop and their jobs go back in line at once.
        """
        self.stopping = True
        ended = self._wait_for_loops(wait_s)
        if abandon and not ended:
            self.abandoning = True
            self._wait_for_loops(_LAST_REPORT_S)
        if ended or abandon:
            self._pool.close()
        return ended

    def start(self, claimed: ClaimedCall) -> None:
        """Makes a call as soon as it has a slot."""
        if self.slots.take(claimed):
            self._pool.start(partial(self._fill_slot, claimed))

    def give_up(self, call: Call, now: float) -> None:
        """Tells a call to stop, and frees its slot without waiting for its thread."""
        call.stopped = True
        if claimed := self.slots.pass_on(call, now):
            self._pool.start(partial(self._fill_slot, claimed))

    def put_back_prefetched(self, now: float) -> None:
        """Reports as never made the calls that may wait no longer for a slot."""
        for flight, finish in self.slots.expire(math.inf if self.stopping else now):
            finish(flight, flight.report(UNSTARTED, now, now))

    @property
    def _prefetch(self) -> int:
        """None for targets that would hold such jobs, since a crash leaves them uncertain."""
        count, targets = self.slots.prefetch(time.monotonic()), self.targets.values()
        return count if count and all(each.if_uncertain != "hold" for each in targets) else 0

    def _fill_slot(self, claimed: ClaimedCall | None) -> None:
        """Makes calls until none waits. A slot is free by the time that its report is seen."""
        while claimed:
            flight, finish = claimed
            report = self._execute(flight)
            claimed = self.slots.pass_on(flight.call, time.monotonic())
            finish(flight, report)

    def _execute(self, flight: InFlightCall) -> Report:
        """Makes one call, on a thread of the pool. Never raises."""
        call, target, sent_at = flight.call, flight.call.claim.target, time.monotonic()
        self._overdue_at[id(call)] = flight.overdue_at
        try:
            stale = call.stopped or sent_at > flight.start_by
            result = UNSTARTED if stale else self._caller(target)(call)
        except BaseException as error:  # Whatever it was, it must harm no other job.
            log.bug("call.crashed", target=target, job=call.claim.id)
            reply = Reply(Outcome.RETRY, cause=f"Paceline failed with {type(error).__name__}")
            result = Result(reply, outcome_lost=True)
        del self._overdue_at[id(call)]
        answered_at = time.monotonic()
        self.slots.note_end(sent_at, answered_at, succeeded=result.reply.outcome is Outcome.SUCCESS)
        return flight.report(result, sent_at, answered_at)

    def _hung(self, for_s: float) -> int:
        cutoff = time.monotonic() - for_s
        return sum(overdue_at < cutoff for overdue_at in list(self._overdue_at.values()))

    def _wait_for_loops(self, wait_s: float) -> bool:
        with self._changed:
            for loop in self._loops:
                loop.offer(())  # No lanes: this only makes it look at `stopping`.
            timeout_s = min(wait_s, threading.TIMEOUT_MAX)
            return self._changed.wait_for(lambda: not self._loops, timeout_s)

    def _warm_up(self) -> None:
        """Does the imports before the first permit is spent, or its call would be late for it."""
        if not self._warm:
            for target in self.targets:
                with suppress(Exception):  # Its calls will say what is wrong.
                    self._caller(target)
            self._warm = True

    def _caller(self, target: str) -> Caller:
        if target not in self._callers:
            self._callers.setdefault(target, caller_of(self.targets[target], self.targets))
        return self._callers[target]
