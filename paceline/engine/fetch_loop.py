"""A runner's main loop: report finished calls, claim jobs, start their calls, and repeat."""

import math
import sys
import threading
import time
from collections.abc import Iterable
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.base.timings import MAX_PERMIT_WAIT_S
from paceline.engine.host_lines import HostLines
from paceline.engine.in_flight import InFlightCall
from paceline.engine.leases import LeaseRenewer
from paceline.engine.linger import Linger
from paceline.engine.outbox import Outbox
from paceline.engine.slots import ClaimedCall
from paceline.jobs.claims import INTERRUPTED, MAX_LANES, ClaimRequest, ClaimResponse, Report, Result
from paceline.replies import Outcome, Reply

if TYPE_CHECKING:
    from paceline.engine.runner import Runner

_BATCH_SHARE: Final = 0.2
"""A claim lingers no longer once only this share of the calls is still in flight."""
_ASKING_SHARE: Final = 0.25
"""Lanes with nothing to report get at least this share of a claim's places."""
_LOOK_EVERY_S: Final = 0.002
_RETRY_STORE_S: Final = 0.5
_CHECK_OVERDUE_S: Final = 1.0
_TIMED_OUT: Final = Result(
    Reply(Outcome.RETRY, cause="timed out"), answered=False, outcome_lost=True
)

log = EventLog(__name__)


class _Lane:
    def __init__(self) -> None:
        self.flights: dict[int, InFlightCall] = {}
        self.reports: list[Report] = []
        self.ask_at = 0.0
        """When the lane may have a permit and a job for it."""
        self.most_calls = sys.maxsize
        """This runner's share of the lane's ceiling."""

    @property
    def free(self) -> int:
        return max(0, self.most_calls - len(self.flights))

    @property
    def due_at(self) -> float:
        return self.ask_at if self.free else math.inf


class FetchLoop:
    """Serves a set of lanes, with one transaction for all that are due, until none has work.

    All its state belongs to the thread that calls `run`. Other threads only put events on
    `_events`: a finished call, or more lanes. `_closing` keeps lanes from arriving as it ends.
    """

    def __init__(
        self, runner: "Runner", claim_until: float, ends_at: float, lanes: Iterable[str]
    ) -> None:
        self._runner = runner
        self._claim_until = claim_until
        self._ends_at = ends_at
        # In the order last served, so that no lane starves while slots are scarce.
        self._lanes = {name: _Lane() for name in lanes}
        self._reporting: dict[str, None] = {}
        """The lanes that have reports, the longest waiting first."""
        self._lines = HostLines()
        self._linger = Linger()
        self._events: SimpleQueue[tuple[InFlightCall, Report] | list[str]] = SimpleQueue()
        self._closing = threading.Lock()
        self._closed = False
        self._urgent = False
        self._retry_at = self._check_at = 0.0
        self.in_flight = 0
        self.payload_bytes = 0
        self._outbox = Outbox(runner.hand_back)
        self._leases = LeaseRenewer(runner.source)

    def offer(self, lanes: Iterable[str]) -> bool:
        """Adds lanes, from any thread. Returns False if this loop takes no more work."""
        with self._closing:
            taken = not self._closed and self._claiming
            self._events.put(list(lanes) if taken else [])
            return taken

    def run(self) -> None:
        try:
            while (now := time.monotonic()) < self._ends_at:
                self._runner.put_back_prefetched(now)
                if now >= self._check_at or self._runner.abandoning:
                    self._check_at = now + _CHECK_OVERDUE_S
                    self._give_up_overdue(now)
                if now >= self._retry_at and (due := self._due_lanes(now)):
                    self._serve(due)
                with self._closing:
                    in_line = self._claiming and self._lines.due_at < math.inf
                    if not (self._lanes or in_line) and self._events.empty():
                        self._closed = True
                        return
                self._wait(until=min(self._next_due_at(), self._runner.slots.expires_at))
        finally:
            self._closed = True
            self._leases.close()
            self._outbox.close()

    @property
    def _claiming(self) -> bool:
        return not self._runner.stopping and time.monotonic() < self._claim_until

    def _due_lanes(self, now: float) -> dict[str, bool]:
        """Picks the lanes for one claim, and says of each whether it may start calls.

        Lanes with reports come first, and then those that only ask, each the longest waiting first.
        Only the last few in that order may start calls, so none does while many reports are left
        out. It reads no further than it must, as there may be many.
        """
        others = ((name, lane) for name, lane in self._lanes.items() if not lane.reports)
        places = self._runner.claim_size.lanes
        if self._claiming:
            left = max(places - len(self._reporting), math.ceil(places * _ASKING_SHARE))
            most = min(left, self._runner.free)
            called = [
                name for name in self._lines.call_up(most, now) if name not in self._reporting
            ]
            due = (name for name, lane in others if lane.due_at <= now)
            asking = list(islice(chain(called, due), most))
        else:  # One last look tells the dispatcher what is left.
            asking = list(islice((name for name, lane in others if not lane.flights), MAX_LANES))
        line = [*self._reporting, *asking]
        return {name: n >= len(line) - places for n, name in enumerate(line[:MAX_LANES])}

    def _next_due_at(self) -> float:
        lanes, claiming = self._lanes.values(), self._claiming
        if self._reporting or not (claiming or all(lane.flights for lane in lanes)):
            return self._retry_at
        if not (claiming and self._runner.free):
            return math.inf
        due_at, now = self._lines.due_at, time.monotonic()
        for lane in lanes:
            if (due_at := min(due_at, lane.due_at)) <= now:
                break
        return max(self._retry_at, due_at)

    def _wait(self, until: float) -> None:
        """Waits for something to happen, then a little more while that makes for a fuller batch."""
        batch = self.in_flight * _BATCH_SHARE
        self._take_events(wait_s=min(until, self._check_at) - time.monotonic())
        until = min(until, self._linger.until(time.monotonic()))
        while (
            self.in_flight > batch and not self._urgent and (left_s := until - time.monotonic()) > 0
        ):
            time.sleep(min(left_s, _LOOK_EVERY_S))
            self._take_events(wait_s=0)
        self._urgent = False

    def _take_events(self, wait_s: float) -> None:
        try:
            event = self._events.get(timeout=max(0.0, wait_s))
            while True:
                if isinstance(event, list):
                    self._urgent = True
                    self._wake(event)
                else:
                    self._on_done(*event)
                event = self._events.get_nowait()
        except Empty:
            pass

    def _wake(self, names: Iterable[str]) -> None:
        """Makes lanes due at once, unless they are waiting their turn at a host."""
        for name in names:
            if name not in self._lines:
                self._lanes.setdefault(name, _Lane()).ask_at = 0.0

    def _on_done(self, flight: InFlightCall, report: Report) -> None:
        lane = self._lanes.get(flight.lane)
        if lane and lane.flights.pop(id(flight.call), None):
            lane.reports.append(report)
            self._reporting[flight.lane] = None
            self._lines.note_end_of_call(flight.lane)
            self.in_flight -= 1
            self.payload_bytes -= flight.call.claim.size
            self._linger.note_call(report.answered_at - report.sent_at)
            self._runner.note_reply(report.result.size)
            # Other instances keep calling until the store hears of a refusal.
            self._urgent |= report.result.reply.outcome is Outcome.THROTTLED
        else:  # It was given up, and has been reported as that.
            self._outbox.forget([report])

    def _give_up_overdue(self, now: float) -> None:
        """Reports calls that have outrun their timeout, or all of them at a shutdown."""
        self._take_events(wait_s=0)
        for flight in [each for lane in self._lanes.values() for each in lane.flights.values()]:
            if flight.overdue_at < now or self._runner.abandoning:
                self._runner.give_up(flight.call, now)
                result = _TIMED_OUT if flight.overdue_at < now else INTERRUPTED
                report = flight.report(result, flight.claimed_at, now)
                self._outbox.send_unless_saved(flight.lane, report)
                self._on_done(flight, report)

    def _serve(self, due: dict[str, bool]) -> None:
        """Reports these lanes' finished calls and claims their next jobs, in one transaction."""
        runner, names, asked_at = self._runner, list(due), time.monotonic()
        slots = min(runner.free, runner.claim_size.calls) if self._claiming else 0
        requests = [self._request(name, slots if due[name] else 0) for name in names]
        try:
            responses = runner.source.claim(runner.name, requests, slots)
        except Unavailable as error:
            if not self._retry_at:
                log.warning("store.unavailable", error=str(error))
            self._retry_at = time.monotonic() + _RETRY_STORE_S
            self._leave_to_dispatcher(list(self._lanes), keep_reports=not runner.abandoning)
        except Exception:
            if len(names) > 1:  # One lane's report may be the cause, and must not stop the rest.
                for name in names:
                    if name in self._lanes:
                        self._serve({name: due[name]})
            else:
                log.bug("claim.failed", lane=names[0])
                self._lanes[names[0]].ask_at = time.monotonic() + _RETRY_STORE_S
                self._leave_to_dispatcher(names, keep_reports=False)
        else:
            self._retry_at, answered_at = 0.0, time.monotonic()
            self._linger.note_claim(asked_at, answered_at)
            runner.claim_size.note_claim(answered_at - asked_at)
            runner.offset = runner.offset.narrowed(responses[0].now, asked_at, answered_at)
            for name, response in zip(names, responses, strict=True):
                self._apply(name, response, asked_at)
            self._wake(name for response in responses for name in response.woken)

    def _request(self, name: str, slots: int) -> ClaimRequest:
        lane = self._lanes.setdefault(name, _Lane())  # One that was only in line has no entry.
        most = min(slots, lane.free) if self._lines.may_call(name) else 0
        return ClaimRequest(name, tuple(lane.reports), most)

    def _apply(self, name: str, response: ClaimResponse, asked_at: float) -> None:
        runner, lane = self._runner, self._lanes[name]
        self._outbox.forget(lane.reports)
        again = (Outcome.THROTTLED, Outcome.RETRY)
        if put_back := [report for report in lane.reports if report.result.reply.outcome in again]:
            self._outbox.hand_back(name, map(_without_body, put_back))
        self._drop_reports(name)
        for claim in response.claims:
            target = runner.targets.get(claim.target)
            timeout_s = target.action.timeout if target else 0.0
            flight = InFlightCall.claimed(name, claim, timeout_s, asked_at, runner.offset)
            flight.call.stopped = target is None  # It was removed during the claim.
            lane.flights[id(flight.call)] = flight
            self.in_flight += 1
            self.payload_bytes += claim.size
            self._leases.add(flight.call)
            runner.start(ClaimedCall(flight, self._finish))
        wait_s = math.inf if response.wait_s is None else response.wait_s
        self._lines.note(name, response, runner.offset.at)
        in_line = name in self._lines
        lane.ask_at = math.inf if in_line else runner.offset.at + wait_s
        is_shared = runner.share < 1 and response.ceiling
        lane.most_calls = math.ceil(runner.share * response.ceiling) if is_shared else sys.maxsize
        del self._lanes[name]
        if lane.flights or (wait_s <= MAX_PERMIT_WAIT_S and self._claiming and not in_line):
            self._lanes[name] = lane
        elif response.wait_s is not None and not in_line:
            self._outbox.hand_back(name)

    def _drop_reports(self, name: str) -> None:
        lane = self._lanes[name]
        self._leases.release(lane.reports)
        lane.reports = []
        self._reporting.pop(name, None)

    def _finish(self, flight: InFlightCall, report: Report) -> None:
        self._outbox.send_unless_saved(flight.lane, report)
        self._events.put((flight, report))

    def _leave_to_dispatcher(self, names: list[str], keep_reports: bool) -> None:
        """Drops the lanes that have nothing in flight. The dispatcher wakes a runner for them.

        The outbox sends their reports to the task queue, in case this process dies. They are
        best kept here too: behind a backlog there, they could arrive after their leases have
        expired, or after calls that their Retry-After forbids.
        """
        for name in names:
            lane = self._lanes[name]
            self._lines.drop(name)
            if not keep_reports:
                self._drop_reports(name)
            if not (lane.flights or lane.reports):
                del self._lanes[name]


def _without_body(report: Report) -> Report:
    return replace(report, result=replace(report.result, body=b"", items=()))
