"""Records a run's rows while they are being delivered, and watches until it ends or must stop."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Final, NamedTuple, Protocol

from paceline.base.chunking import BATCH, chunks
from paceline.base.errors import Unavailable
from paceline.base.timings import ATTEND_EVERY_S
from paceline.jobs.runs import Failure, Run, Standstill
from paceline.operations import runs
from paceline.operations.operation import Backend
from paceline.sending.spool import Spool
from paceline.sending.trial import SIZE, Trial

_TRIAL_LOOK_S: Final = 0.01
_LOOK_S: Final = 0.1
_REMOTE_SLOWDOWN: Final = 5
_EAGER_FOR_S: Final = 5.0
_BULK_COMMIT_S: Final = 1.0
"""How long one commit of rows should take. Fewer commits are cheaper, since each rewrites pages all
over the index of ids, but other writers have to wait this long."""
_MOST_BATCHES: Final = 40
_STANDSTILL_LOOK_S: Final = 0.25
THROTTLED_PATIENCE_S: Final = 60.0
"""How long a run waits, without any job ending, for jobs that are throttled on their own."""


class Stop(NamedTuple):
    """Why a run cannot go on."""

    failure: Failure | None = None
    """The one cause of which the first jobs all failed."""
    blockers: tuple[str, ...] = ()
    """The interrupted runs whose jobs are ahead of all this one's."""
    standstill: Standstill | None = None


class Observer(Protocol):
    def show(self, run: Run) -> None: ...

    def say(self, line: str) -> None: ...


Rest = Callable[[str], AbstractContextManager[None]]
"""Given a run's id, starts none of its calls during the block."""


class Delivery:
    """One `send`'s part in a run. Something else makes the calls: a service, or its own engine."""

    def __init__(self, backend: Backend, run: Run, spool: Spool | None, private: bool) -> None:
        self._backend = backend
        self._spool = spool
        self._private = private
        self.run = runs.attend(backend, run.id, private)
        self._since = self.run.seen_at or 0.0
        self._before = self.run.counts
        self._attended_at = self._moved_at = time.monotonic()
        self._looked_at = 0.0
        self._left = 0
        self._keep_going = False

    @property
    def unrecorded(self) -> int:
        return 0 if self.run.cancelled else self.run.total - self.run.recorded

    @property
    def _records_first(self) -> bool:
        """Whether the rows after the trial are all recorded before any of them is sent.

        A key's rows may be all over the file. If calls went on meanwhile, each batch would leave
        with the few that had been recorded, for the quota of a full one.
        """
        return bool(self.unrecorded and self._spool and self._spool.batches_by_key)

    def record(self, room: int | None = None, batches: int = 1) -> None:
        """Records the next batches of rows, or only until `room` of them are in line."""
        assert self._spool is not None
        start = self.run.recorded
        rows = self._spool.rows(start, batches if self._backend.local else 1)
        self.run = runs.record_prepared(
            self._backend, self.run.id, start, rows, self._spool.comparison, room
        )

    def record_rest(self, within_s: float = float("inf")) -> None:
        ends_at = time.monotonic() + within_s
        batches = 2
        while self.unrecorded and (started := time.monotonic()) < ends_at:
            self.record(batches=batches)
            fitting = batches * _BULK_COMMIT_S / (time.monotonic() - started)
            batches = max(2, min(round(fitting), _MOST_BATCHES))
            self._attend()

    def retry_failed(self, uncertain: bool, out_of_order: bool) -> int:
        """Puts the failed jobs back in line, and returns how many.

        Rows that an edited file shares with a failed run count too, once they are recorded.
        """
        count = runs.retry_failed(self._backend, self.run.id, uncertain, out_of_order)
        self.run = runs.get_run(self._backend, self.run.id)
        if self.unrecorded:
            self.record_rest()
            count += (
                self.retry_failed(uncertain, out_of_order) if self.run.new < self.run.total else 0
            )
        self._before = self.run.counts
        return count

    def start_trial(self, skip: bool) -> Trial:
        """Puts the first jobs in line, or finds that there are none."""
        self._keep_going = skip
        trial = Trial(self._before, over=skip)
        if self._records_first and self.run.counts.unfinished > SIZE:  # Its recording was cut off.
            with self._withheld(self.run.id):
                self.record_rest()
        while self.unrecorded and not self.run.counts.unfinished:
            self.record(trial.room(self.run.counts, time.monotonic()))
            self._attend()
        return trial

    def withhold(self) -> None:
        """Takes the run from the service, until someone asks for it to continue."""
        self._private = True
        self.run = runs.attend(self._backend, self.run.id, private=True)

    def leave(self, share: bool = False) -> None:
        """Says that no `send` watches the run. With `share`, the service may deliver it."""
        self._private &= not share
        self.run = runs.attend(self._backend, self.run.id, self._private, present=False)

    def watch(self, trial: Trial, observer: Observer, rest: Rest | None = None) -> Stop | None:
        """Records the other rows, and waits. Returns why to stop, or None at the run's end.

        `rest` holds back the `send`'s own engine, if it has one.
        """
        started = time.monotonic()
        trial.begin(started)
        while True:
            try:
                stop = self._step(trial, rest or self._withheld)
                observer.show(self.run)
                if stop or self.has_ended():
                    return stop
            except Unavailable as error:
                observer.say(f"Waiting, since {error}")
                time.sleep(2)
            if not self.unrecorded or not trial.over:
                eager = not trial.over and time.monotonic() < started + _EAGER_FOR_S
                look_s = _TRIAL_LOOK_S if eager else _LOOK_S * self.run.look_scale
                look_s *= 1 if self._backend.local else _REMOTE_SLOWDOWN
                time.sleep(min(look_s, ATTEND_EVERY_S))

    def has_ended(self) -> bool:
        busy = self.unrecorded or self.run.counts.unfinished
        return not busy and (self.run.cancelled or runs.has_ended(self._backend, self.run.id))

    @contextmanager
    def _withheld(self, run: str) -> Iterator[None]:
        private = self._private
        try:
            self.withhold()
            yield
        finally:
            self._private = private
        self.run = runs.attend(self._backend, run, private)

    def _step(self, trial: Trial, rest: Rest) -> Stop | None:
        backend, run_id = self._backend, self.run.id
        self.run = runs.get_run(backend, run_id)
        counts, now = self.run.counts, time.monotonic()
        failure = trial.judge(
            counts, now, lambda: runs.failures_since(backend, run_id, self._since)
        )
        if failure and (counts.waiting or self.unrecorded):
            return Stop(failure)
        trial.over |= bool(self.run.budget and self.run.budget.obstacle)
        if self.unrecorded and (room := trial.room(counts, now)) != 0:
            if room is None and self._records_first:
                with rest(run_id):
                    self.record_rest()
            else:
                self.record(room)
        look_at = self._looked_at + _STANDSTILL_LOOK_S * self.run.look_scale
        if now >= look_at and (found := self._standstill(now)):
            return Stop(standstill=found)
        if self._attend() and not self.unrecorded and not counts.running:
            blockers = runs.blocked_by(backend, run_id)
            return Stop(blockers=tuple(blockers)) if blockers else None
        return None

    def restart_lanes(self, idle_s: float = 0.0) -> Standstill | None:
        """Has the lanes that stopped before this `send` try again, and so too, with `--keep-going`,
        those whose jobs are all refused. If there are none, returns how the run stands.
        """
        found = runs.find_standstill(self._backend, self.run.id, idle_s)
        lanes = [
            lane
            for lane, hold in (found.holds | found.worth_a_try).items()
            if hold.since < self._since or (self._keep_going and hold.kind == "refusals")
        ]
        for some in chunks(lanes, BATCH):
            runs.restart_lanes(self._backend, self.run.id, some)
        return None if lanes else found

    def _standstill(self, now: float) -> Standstill | None:
        """Why to stop, once every row that can be delivered has been."""
        found, left = self.restart_lanes(now - self._moved_at), self.run.counts.unfinished
        self._looked_at = now
        stuck = found is not None and found.complete and not self.unrecorded
        if not stuck or left != self._left:
            self._moved_at, self._left = now, left
        patient = now < self._moved_at + THROTTLED_PATIENCE_S
        if found and found.throttled.count and (patient or found.retest_due):
            return None
        return found if stuck else None

    def _attend(self) -> bool:
        """Tells the store now and then that this `send` is alive. Says whether it just did."""
        if due := time.monotonic() > self._attended_at + ATTEND_EVERY_S:
            self.run = runs.attend(self._backend, self.run.id, self._private)
            self._attended_at = time.monotonic()
        return due
