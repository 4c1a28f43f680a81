"""What a process has yet to tell the store about one lane's calls. Pure: times are passed in."""

import math

from msgspec.structs import replace

from paceline.jobs.permits import MOST_REPORTED, LiveReport, PermitRequest, Unpermitted
from paceline.pacing import Cost
from paceline.replies import Reply
from paceline.store.lanes.live import outcome_of


class Outbox:
    def __init__(self) -> None:
        self.reports: list[LiveReport] = []
        self.unused: list[str] = []
        self._unpermitted: list[tuple[float, Unpermitted]] = []
        """The calls made while the store was down, grouped by second, oldest first.

        Each group is paired with the time at which it ends.
        """
        self._sent: list[tuple[float, Unpermitted]] = []
        """The groups that the store may have counted. They go again unchanged until it answers."""
        self._serial = 0

    @property
    def is_urgent(self) -> bool:
        """Whether it holds something that should not wait for the next request for a permit."""
        return bool(self.unused or self._unpermitted) or len(self.reports) >= MOST_REPORTED

    def count_calls(self, unanswered: PermitRequest) -> int:
        """The calls that it holds, and those in a request that is under way."""
        permitted = {each.token for each in (*self.reports, *unanswered.reports) if each.reply}
        return len(permitted) + sum(some.calls for _, some in self._unpermitted + self._sent)

    def start_unpermitted(self, cost: Cost, now: float) -> None:
        counts = self._second(now)
        counts.calls += 1
        counts.units += cost.units
        counts.tokens += cost.tokens

    def end_unpermitted(self, reply: Reply, now: float) -> None:
        counts, outcome = self._second(now), outcome_of(reply)
        counts.accepted += outcome.accepted
        counts.rejected += outcome.rejected
        counts.failed += outcome.failed

    def fill(self, request: PermitRequest, now: float) -> PermitRequest:
        """Moves as much as fits into a request.

        The newest unpermitted calls go first, since the limits must count them before they give
        this request any permit.
        """
        if self._unpermitted and not self._sent:
            self._sent, self._serial = self._unpermitted[-MOST_REPORTED:], self._serial + 1
            del self._unpermitted[-MOST_REPORTED:]
        request = replace(
            request,
            reports=tuple(self.reports[:MOST_REPORTED]),
            unused=tuple(self.unused),
            unpermitted=tuple(replace(some, age_s=max(0.0, now - at)) for at, some in self._sent),
            unpermitted_serial=self._serial,
        )
        del self.reports[:MOST_REPORTED], self.unused[:]
        return request

    def note_answer(self) -> None:
        self._sent = []

    def take_back(self, request: PermitRequest) -> None:
        """Keeps what an unanswered request held, for the next one."""
        self.reports[:0] = request.reports
        self.unused += request.unused

    def _second(self, now: float) -> Unpermitted:
        if not self._unpermitted or self._unpermitted[-1][0] < now:
            self._unpermitted.append((math.ceil(now), Unpermitted()))
        return self._unpermitted[-1][1]
