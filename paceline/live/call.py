"""One live call, from its wait for a permit to its reply. The adapters and `permit` build on it."""

import asyncio
import json
import math
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Final, NamedTuple, Self

from msgspec.structs import replace

from paceline.base.durations import parse_duration
from paceline.base.errors import InputError, PacelineError
from paceline.calls.python.context import CURRENT
from paceline.live.hub import HUB, PACED, Address
from paceline.live.lane import Ending, LiveLane
from paceline.live.ticket import NoPermit, Ticket
from paceline.operations.permits import check_lane
from paceline.pacing import Cost
from paceline.replies import Outcome, Reply, read_reply

DEFAULT_MAX_WAIT_S: Final = 300.0
_NO_REPLY: Final = Reply(Outcome.RETRY, cause="no reply")
_BYTES_PER_TOKEN: Final = 4
_OUTPUT_BUDGET: Final = re.compile(rb'"max_(?:completion_|output_)?tokens"\s*:\s*(\d{1,9})\b')

MaxWait = float | str | timedelta | None
Folder = str | os.PathLike[str] | None
OnEvent = Callable[[str, float, str], None]
"""Told of each call that is "sent", "throttled" or "refused": the seconds it waited, and why."""


@dataclass(frozen=True)
class Pacing:
    """Which lane some calls use, and how long each may wait."""

    quota: str
    key: str = ""
    max_wait_s: float | None = None
    folder: Path | None = None
    on_event: OnEvent | None = None

    @classmethod
    def of(cls, quota: str, key: str | None, max_wait: MaxWait, folder: Folder) -> Self:
        """Checks a user's arguments."""
        key = "" if key is None else str(key)
        check_lane(quota, key)
        if isinstance(max_wait, timedelta):
            max_wait = max_wait.total_seconds()
        seconds = parse_duration(max_wait) if isinstance(max_wait, str) else max_wait
        if seconds is not None and not seconds >= 0:
            raise InputError(f"max_wait needs to be 0 or more seconds; it is {max_wait}")
        return cls(quota, key, seconds, None if folder is None else Path(folder).resolve())


class Refusal(NamedTuple):
    """The HTTP reply that stands in for the API's when a call gets no permit."""

    status: int
    reason: str
    """For the status line, which is all that `raise_for_status` shows."""
    headers: dict[str, str]
    body: bytes

    @classmethod
    def of(cls, error: NoPermit, was_sent: bool) -> Self:
        kind = "paceline_lane_stopped" if error.stopped else "paceline_max_wait"
        again = " again after the API throttled it" if was_sent else ""
        message = f"Paceline did not send this request{again}: {error}"
        body = json.dumps(
            {"message": message, "error": {"type": kind, "message": message}}
        ).encode()
        headers = {
            "Content-Type": "application/json",
            "Content-Length": str(len(body)),
            "Retry-After": str(math.ceil(error.retry_after_s)),
            "Paceline-Refused": "stopped" if error.stopped else "max_wait",
            "X-Should-Retry": "false",  # Some SDKs would otherwise wait for `max_wait` again.
        }
        status = HTTPStatus(503 if error.stopped else 429)
        reason = re.sub(r"[^ -~]", "?", f"{status.phrase} (Paceline: {error})")
        return cls(status.value, reason, headers, body)


class LiveCall:
    """Each try is `wait`, then the request, then `answered` and `end`. `end` may be repeated."""

    def __init__(self, pacing: Pacing, cost: Cost, method: str = "", body: bytes = b"") -> None:
        self._pacing, self._cost, self._method, self._body = pacing, cost, method, body
        self._ticket: Ticket | None = None
        self._deadline = 0.0
        self._spared = False
        self._sent_at = self._answered_at = self._answered_time = 0.0
        self._status: int | None = None
        self._headers: Mapping[str, str] = {}
        self.is_open = False
        self.throttled = False
        """The latest try was throttled. Another counts against the same `max_wait`."""

    @classmethod
    def of_request(cls, pacing: Pacing, method: str, body: bytes) -> Self:
        """Estimates the tokens of a JSON body as for a job: its size, plus its output budget."""
        tokens = 1.0
        if body[:1] in (b"{", b"["):
            tokens = len(body) / _BYTES_PER_TOKEN + sum(map(int, _OUTPUT_BUDGET.findall(body)))
        return cls(pacing, Cost(1.0, tokens), method, body)

    def wait(self) -> None:
        """Returns once the call may be sent. Raises NoPermit."""
        with self._in_line() as ticket:
            if not self._spared:
                ticket.granted.result()

    async def wait_async(self) -> None:
        with self._in_line() as ticket:
            if not self._spared:
                await asyncio.wrap_future(ticket.granted)

    def refusal(self, error: NoPermit) -> Refusal:
        return Refusal.of(error, was_sent=self._ticket is not None)

    @contextmanager
    def sending(self, is_network_fault: Callable[[BaseException], bool]) -> Iterator[None]:
        """Surrounds the request. If that raises, the call is over."""
        entered = PACED.set(True)
        try:
            yield
        except BaseException as error:
            self._status = None
            self.end(_NO_REPLY if is_network_fault(error) else None)
            raise
        finally:
            PACED.reset(entered)

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._headers = status, headers
        self._answered_at, self._answered_time = time.monotonic(), time.time()

    def read(self, body: bytes) -> Reply:
        """What the reply means. Its cause is only its status, since the store keeps causes."""
        assert self._status is not None
        reply = read_reply(
            self._status,
            self._headers,
            body,
            self._answered_time,
            method=self._method,
            request_body=self._body,
            truncated=True,  # Of a stream, only the start is read.
        )
        return replace(reply, cause=f"HTTP {self._status}") if reply.cause else reply

    def begin_stream(self) -> None:
        """The caller is to read the body, which may take long. The lane need not wait for that."""
        if (ticket := self._ticket) and (reply := self.read(b"")).outcome is Outcome.SUCCESS:
            head = Ending(reply, self._status, self._sent_at, self._answered_at)
            self._hub.post(self._address, lambda lane, _: lane.begin_stream(ticket, head))

    def end(self, reply: Reply | None) -> None:
        """Reports the reply, or that it is unknown, and frees the call's slot."""
        if self.is_open and (ticket := self._ticket):
            self.is_open = False
            answered_at = time.monotonic() if self._status is None else self._answered_at
            ending = Ending(reply, self._status, self._sent_at, answered_at)

            def event(lane: LiveLane, now: float) -> None:
                lane.end(ticket, ending, now)

            spares = self._hub.spares(self._address)
            if spares.until and reply and reply.outcome is Outcome.SUCCESS:
                self._hub.note(self._address, event, spares)
                spares.free_slot()
            else:
                self._hub.post(self._address, event)
            # Waiting does not help an account that is blocked.
            if reply and reply.outcome is Outcome.THROTTLED and not reply.blocked:
                self.throttled = True
                self._tell("throttled", 0.0)
            if _is_pool_worker() and self._hub is HUB.get():  # An inherited hub has no thread.
                self._hub.flush(self._address)

    @contextmanager
    def _in_line(self) -> Iterator[Ticket]:
        # Looked up for each try, since a `permit` may be kept across a fork, or used by many jobs.
        self._hub, pacing, job = HUB.get(), self._pacing, CURRENT.get()
        self._address = Address(self._hub.link(pacing.folder), pacing.quota, pacing.key)
        since = time.monotonic()
        if not self.throttled:
            default_s = math.inf if job else DEFAULT_MAX_WAIT_S  # A task has its timeout.
            max_wait_s = pacing.max_wait_s
            self._ticket = None
            self._deadline = since + (default_s if max_wait_s is None else max_wait_s)
        self.throttled = False
        ticket = Ticket(self._cost, since, self._deadline, job, self._ticket)
        try:
            self._spared = (spares := self._hub.spares(self._address)).give_to(ticket)
            if self._spared:
                self._hub.note(self._address, lambda lane, _: lane.adopt(ticket), spares)
            else:
                self._hub.post(self._address, lambda lane, now: lane.join(ticket, now))
            yield ticket
            self._ticket, self._status, self._sent_at = ticket, None, time.monotonic()
            self._tell("sent", self._sent_at - since)
            self.is_open = True
        except BaseException as error:
            self._hub.post(self._address, lambda lane, now: lane.withdraw(ticket, now))
            if isinstance(error, PacelineError):
                cause = error.cause if isinstance(error, NoPermit) else str(error)
                self._tell("refused", time.monotonic() - since, cause)
            raise

    def _tell(self, event: str, waited_s: float, cause: str = "") -> None:
        if self._pacing.on_event:
            self._pacing.on_event(event, waited_s, cause)


def _is_pool_worker() -> bool:
    """Whether this process may be terminated as soon as it returns a result, and may block.

    `multiprocessing.Pool` ends its workers with a signal, which leaves no time for a last report.
    """
    if not multiprocessing.current_process().daemon:
        return False
    with suppress(RuntimeError):
        return not asyncio.get_running_loop()
    return True
