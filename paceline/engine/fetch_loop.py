"""One spell of work: exchange with the store, start the calls it grants, and repeat."""

import math
import threading
import time
from collections.abc import Iterable
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from paceline.base.errors import Unavailable
from paceline.base.logs import EventLog
from paceline.base.timings import MAX_PERMIT_WAIT_S, RENEW_EVERY_S
from paceline.engine.in_flight import InFlightCall
from paceline.engine.outbox import Outbox
from paceline.jobs.claims import INTERRUPTED, ClaimRequest, ClaimResponse, Report, Result
from paceline.replies import Outcome, Reply

if TYPE_CHECKING:
    from paceline.engine.runner import Runner

_LINGER_S: Final = 0.02
_BATCH_SHARE: Final = 0.2
"""An exchange waits until only this share of the calls is still in flight, or for _LINGER_S."""
_RETRY_STORE_S: Final = 0.5
_NEW_LANES_PER_ROUND: Final = 32
"""So that thousands of lanes waiting for a first look do not delay reports and renewals."""
_TIMED_OUT: Final = Result(
    Reply(Outcome.RETRY, cause="timed out"), answered=False, outcome_lost=True
)

log = EventLog(__name__)


class _Lane:
    def __init__(self) -> None:
        self.flights: dict[int, InFlightCall] = {}
        self.reports: list[Report] = []
        self.ask_at = 0.0
        self.renew_at = math.inf
        self.retry_at = 0.0

    def needs_round_at(self, may_ask: bool) -> float:
        ask_at = self.ask_at if may_ask else math.inf
        return max(self.retry_at, 0.0 if self.reports else min(ask_at, self.renew_at))


class FetchLoop:
    def __init__(
        self, runner: "Runner", claim_until: float, ends_at: float, lanes: Iterable[str]
    ) -> None:
        self._runner = runner
        self._claim_until = claim_until
        self._ends_at = ends_at
        # In the order last served, which is what makes turns fair.
        self._lanes = {name: _Lane() for name in lanes}
        self._events: SimpleQueue[tuple[InFlightCall, Report] | list[str]] = SimpleQueue()
        self._door = threading.Lock()
        self._over = False
        self._urgent = False
        self.in_flight = 0
        self.payload_bytes = 0
        self._outbox = Outbox(runner.hand_back)

    def offer(self, lanes: Iterable[str]) -> bool:
        """From any thread. False if this shift takes no more work."""
        with self._door:
            taken = not self._over and self._claiming
            self._events.put(list(lanes) if taken else [])
            return taken

    def work(self) -> None:
        try:
            while time.monotonic() < self._ends_at:
                next_round_at = self._round()
                with self._door:
                    if not self._lanes and self._events.empty():
                        self._over = True
                        return
                self._collect(until=next_round_at if self._lanes else 0.0)
        finally:
            self._over = True
            self._outbox.close()

    @property
    def _claiming(self) -> bool:
        return not self._runner.stopping and time.monotonic() < self._claim_until

    def _collect(self, until: float) -> None:
        """Waits for something to happen, then a little more while that makes for a fuller batch."""
        batch = self.in_flight * _BATCH_SHARE
        self._take_events(wait_s=min(RENEW_EVERY_S, until - time.monotonic()))
        until = min(until, time.monotonic() + _LINGER_S)
        while (
            self.in_flight > batch and not self._urgent and (left_s := until - time.monotonic()) > 0
        ):
            time.sleep(min(left_s, _LINGER_S / 10))
            self._take_events(wait_s=0)
        self._urgent = False

    def _take_events(self, wait_s: float) -> None:
        try:
            event = self._events.get(timeout=max(0.0, wait_s))
            while True:
                if isinstance(event, list):
                    self._urgent = True
                    for name in event:
                        self._lanes.setdefault(name, _Lane()).ask_at = 0.0
                else:
                    self._land(*event)
                event = self._events.get_nowait()
        except Empty:
            pass

    def _land(self, flight: InFlightCall, report: Report) -> None:
        lane = self._lanes.get(flight.lane)
        if lane and lane.flights.pop(id(flight.call), None):
            lane.reports.append(report)
            self.in_flight -= 1
            self.payload_bytes -= len(flight.call.claim.payload)
            self._runner.note_reply(len(report.result.body))
            # Other instances keep calling until the store hears of a refusal.
            self._urgent |= report.result.reply.outcome is Outcome.THROTTLED
        else:  # It was given up.
            self._outbox.forget([report])

    def _round(self) -> float:
        """Exchanges for each lane that needs it. Returns when one will next."""
        now = time.monotonic()
        claiming = self._claiming
        due, asking, most_asking = [], 0, min(_NEW_LANES_PER_ROUND, self._runner.free)
        for name, lane in self._lanes.items():
            if lane.renew_at <= now or self._runner.abandoning:
                self._give_up(lane, now)
            if lane.retry_at > now:
                continue
            if lane.reports or lane.renew_at <= now or not (claiming or lane.flights):
                due.append(name)
            elif claiming and lane.ask_at <= now and asking < most_asking:
                due.append(name)
                asking += 1
        for waiting, name in zip(range(len(due), 0, -1), due, strict=True):
            self._exchange(name, math.ceil(self._runner.free / waiting) if self._claiming else 0)
        may_ask = self._claiming and self._runner.free > 0
        return min((lane.needs_round_at(may_ask) for lane in self._lanes.values()), default=0.0)

    def _give_up(self, lane: _Lane, now: float) -> None:
        """A thread cannot be killed, but its job need not wait for it."""
        for flight in list(lane.flights.values()):
            if flight.overdue_at < now or self._runner.abandoning:
                flight.call.stopped = True
                result = _TIMED_OUT if flight.overdue_at < now else INTERRUPTED
                report = flight.report(result, flight.granted_at, now)
                self._outbox.insure(flight.lane, report)
                self._land(flight, report)

    def _exchange(self, name: str, slots: int) -> None:
        lane = self._lanes[name]
        asked_at = time.monotonic()
        renewing = lane.flights.values() if lane.renew_at <= asked_at else ()
        leases = tuple((flight.call.claim.job, flight.call.claim.token) for flight in renewing)
        request = ClaimRequest(name, self._runner.name, tuple(lane.reports), leases, slots)
        try:
            grant = self._runner.exchange(request)
        except Unavailable as error:
            if not lane.retry_at:
                log.warning("store.unavailable", lane=name, error=str(error))
            self._cope_without_store(name, lane, keep=not self._runner.abandoning)
            return
        except Exception:  # A report may be the cause, and must not cost the others their leases.
            log.bug("exchange.failed", lane=name)
            self._cope_without_store(name, lane, keep=False)
            return
        now = time.monotonic()
        self._outbox.forget(lane.reports)
        self._runner.offset = self._runner.offset.narrowed(grant.now, asked_at, now)
        if leases or not lane.flights:
            lane.renew_at = asked_at + RENEW_EVERY_S
        for flight in renewing:
            flight.call.stopped |= flight.call.claim.job in grant.stop
        self._start(name, lane, grant, asked_at, now)
        again = (Outcome.THROTTLED, Outcome.RETRY)
        if put_back := [report for report in lane.reports if report.result.reply.outcome in again]:
            self._outbox.hand_back(name, map(_without_body, put_back))
        lane.reports, lane.retry_at = [], 0.0

        wait_s = math.inf if grant.wait_s is None else grant.wait_s
        lane.ask_at = now + wait_s
        if not lane.flights:
            lane.renew_at = math.inf
            if wait_s > MAX_PERMIT_WAIT_S or not self._claiming:
                del self._lanes[name]
                if grant.wait_s is not None:
                    self._outbox.hand_back(name)

    def _start(
        self, name: str, lane: _Lane, grant: ClaimResponse, asked_at: float, now: float
    ) -> None:
        for claim in grant.claims:
            timeout_s = self._runner.targets[claim.target].action.timeout
            flight = InFlightCall.granted(
                name, claim, timeout_s, asked_at, now, self._runner.offset
            )
            lane.flights[id(flight.call)] = flight
            self.in_flight += 1
            self.payload_bytes += len(claim.payload)
            self._runner.crew.start(partial(self._fly, flight))
        if grant.claims:
            self._lanes[name] = self._lanes.pop(name)

    def _fly(self, flight: InFlightCall) -> None:
        report = self._runner.fly(flight)
        self._outbox.insure(flight.lane, report)
        self._events.put((flight, report))

    def _cope_without_store(self, name: str, lane: _Lane, keep: bool) -> None:
        """The outbox sends outcomes to the task queue, in case this process dies.

        They are kept too, since behind a backlog there they could be in only after their leases
        have lapsed, or after calls that their Retry-After forbids.
        """
        lane.reports = lane.reports if keep else []
        lane.retry_at = time.monotonic() + _RETRY_STORE_S
        if not (lane.flights or lane.reports):
            del self._lanes[name]


def _without_body(report: Report) -> Report:
    return replace(report, result=replace(report.result, body=b""))
