"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, Self

from paceline.base.durations import format_duration
from paceline.cli.send.report import LONG_WAIT_S, Reporter, finish_in, reply_of
from paceline.cli.words import echo, plural
from paceline.jobs.records import Counts
from paceline.jobs.runs import Run, needs_person
from paceline.jobs.status import LaneStatus, Status
from paceline.operations import lanes, runs
from paceline.operations.operation import Backend

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_REFRESH_S: Final = 0.4
_FIRST_LINE_S: Final = 2.0
_LONGEST_SILENCE_S: Final = 30.0
_MOST_TROUBLES: Final = 5
_FEW_LEFT: Final = 1000
_WORRYING_ATTEMPTS: Final = 2
_WORRYING_POLLS: Final = 6
_COUNTING_SHARE: Final = 0.1
"""The most of its time that a `send` spends on counting rows one by one."""


class Watcher:
    """Shows a run's progress, and says when its lanes are in trouble."""

    def __init__(self, backend: Backend, is_served: Callable[[], bool] | None) -> None:
        """`is_served` says whether the local service that delivers the run is still there."""
        self._backend = backend
        self._is_served = is_served
        self._bar = _bar() if sys.stderr.isatty() else None
        self._started = self._shown_at = time.monotonic()
        self._next_line_s = _FIRST_LINE_S
        self._troubles: set[str] = set()
        self._said_retrying: set[str | None] = set()
        self._said_polling = False

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._above_bar(lambda: echo(line, err=True))

    def _is_time_to_look(self, run: Run) -> bool:
        if due := (now := time.monotonic()) >= self._shown_at + _REFRESH_S * run.look_scale:
            self._shown_at = now
        return due

    def _look(self, run: Run) -> tuple[Status, list[LaneStatus]]:
        """Returns the run's status, and its lanes with unfinished jobs."""
        status = lanes.get_status(self._backend, run=run.id)
        busy = [lane for lane in status.lanes if lane.counts.unfinished]
        self._say_troubles(run, busy)
        self._say_retrying(run, busy)
        return status, busy

    def _tell(self, done: int, total: int | None, note: str, line: str | None) -> None:
        """Updates the bar, or without a terminal prints `line` now and then."""
        elapsed_s = self._shown_at - self._started
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, note=note)
        elif line and elapsed_s >= self._next_line_s:
            self._next_line_s = elapsed_s + min(elapsed_s, _LONGEST_SILENCE_S)
            self.say(line)

    def _say_troubles(self, run: Run, busy: list[LaneStatus]) -> None:
        """Says each trouble once, however many lanes have it."""
        troubles: dict[str, list[LaneStatus]] = {}
        for lane in busy:
            if lane.paused or (lane.hold and not needs_person(lane.hold)):
                trouble = f"held: {lane.hold.reason}" if lane.hold else "paused"
                troubles.setdefault(trouble, []).append(lane)
        if self._is_served and not self._is_served():
            troubles["`paceline up` has stopped, and this run waits for it"] = []
        for trouble in sorted(troubles.keys() - self._troubles)[:_MOST_TROUBLES]:
            some = troubles[trouble]
            who, whose = f"{some[0].name} is " if some else "", "Its"
            if others := some[1:]:
                who, whose = f"{some[0].name} and {plural(len(others), 'more lane')} are ", "Their"
            self.say(f"{who}{trouble}. {whose} jobs are kept, and go on when that clears.")
            held = some[0].name if some and some[0].hold else None
            if held and (job := runs.waiting_reply(self._backend, run.id, held)):
                self.say(f"  A call replied: {reply_of(job)}")
        self._troubles.update(troubles)

    def _say_retrying(self, run: Run, busy: list[LaneStatus]) -> None:
        """Names each cause once when few jobs are left, since their backoff looks like a hang."""
        if not busy or busy[0].hold or run.counts.waiting > _FEW_LEFT:
            return
        job = runs.waiting_reply(self._backend, run.id, busy[0].name)
        if job and job.polling:
            if job.calls > job.attempts + _WORRYING_POLLS and not self._said_polling:
                self._said_polling = True
                self.say(f"Job {job.id} was accepted with a 202, and is polled until it ends.")
                self.say(f"  The last reply: {reply_of(job)}")
                self.say("  If that is an end, name its state in poll.done or poll.failed.")
        elif job and job.attempts >= _WORRYING_ATTEMPTS and job.cause not in self._said_retrying:
            self._said_retrying.add(job.cause)
            self.say(
                f"Job {job.id} has failed {job.attempts} times, and is tried again until its "
                f"attempts run out: {reply_of(job)}"
            )

    def _above_bar(self, write: Callable[[], None]) -> None:
        self.__exit__()
        write()
        self.__enter__()


class Progress(Watcher):
    def __init__(
        self, backend: Backend, report: Reporter, is_served: Callable[[], bool] | None
    ) -> None:
        super().__init__(backend, is_served)
        self._report = report
        self._said_finish = False
        self._counted = Counts()
        self._count_at = 0.0

    def show(self, run: Run) -> None:
        if news := self._report.what_is_new(run):
            self._above_bar(lambda: self._report.say(news))
        if not self._is_time_to_look(run):
            return
        status, busy = self._look(run)

        # The lanes know only of the rows that are recorded.
        whole = run.recorded == run.total
        longest_s = max((lane.remaining_s or 0 for lane in busy), default=0) if whole else 0
        if longest_s > LONG_WAIT_S and not self._said_finish:
            self._said_finish = True
            self.say(f"At the limit, the rest will take about {finish_in(longest_s)}.")
        note = busy[0].summary if len(busy) == 1 else describe_lanes(status)
        if not whole:
            note = f"{run.recorded:,} recorded so far"
        rows = self._rows(run)
        if rows.dead:
            note = f"{rows.dead:,} failed; {note}"
        done = rows.succeeded + rows.dead + rows.cancelled
        line = f"{done:,} of {run.total:,} done; {note}" if busy else None
        self._tell(done, run.total, note, line)

    def _rows(self, run: Run) -> Counts:
        """The states of its rows. Its own counts may include pages and rows' earlier versions."""
        if known := run.tally:
            self._counted = known
        elif (started := time.monotonic()) >= self._count_at:
            self._counted = runs.tally(self._backend, run.id)
            self._count_at = started + (time.monotonic() - started) / _COUNTING_SHARE
        return self._counted


def describe_lanes(status: Status) -> str:
    """Such as "40 lanes, 3 held; 12 calls throttled". A stopped lane leaves the end unknown."""
    stopped = {"held": status.held_lanes, "paused": status.paused_lanes}
    counted = [plural(status.lane_count, "lane")]
    counted += [f"{count:,} {state}" for state, count in stopped.items() if count]
    words = [", ".join(counted)]
    if throttled := status.counts.rejected_calls:
        words.append(f"{plural(throttled, 'call')} throttled")
    longest_s = max((lane.remaining_s or 0 for lane in status.lanes), default=0)
    if longest_s >= 1 and not any(stopped.values()):
        words.append(f"done in about {format_duration(round(longest_s))}")
    return "; ".join(words)


def _bar() -> "Bar":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
    )
    bar.add_task("", total=None, note="starting")
    return bar
