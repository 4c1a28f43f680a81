"""Which of a schedule's instants fire. Pure: the store supplies the facts, and saves."""

import math
from typing import Final

from paceline.base.durations import format_duration
from paceline.schedules.catch_up import MAX_CATCH_UP, MAX_COUNTED, STALL_S, overdue
from paceline.schedules.firings import Firing, FiringState, Reason
from paceline.schedules.rules import TimingFailed
from paceline.schedules.runs import Runs, within_gap

LEAD_S: Final = 0.7
"""A job is recorded this early if nothing can stop it, so that a runner is ready at its instant."""
_ASK_AGAIN_S: Final = 60.0


class Planner:
    """Adds to a schedule's runs, and moves its `standing` past each instant."""

    def __init__(self, runs: Runs, removed: bool = False) -> None:
        self.runs = runs
        self.schedule, self.standing, self.now = runs.schedule, runs.standing, runs.now
        self._removed = removed

    @property
    def live(self) -> bool:
        return self.schedule.enabled and not self.standing.paused and not self._removed

    @property
    def needs_a_look(self) -> bool:
        """Whether a change has left work for a process that has the target or timing object."""
        unstarted = any(not (one.job_id or one.finished_at) for one in self.runs.firings)
        lacks_next = self.live and self.standing.next_at is None and not self.schedule.on_demand
        return unstarted or lacks_next or self.standing.wanted_at is not None

    def take_due(self, early: bool = False) -> None:
        """Fires or skips the instants that have come."""
        if not self.live:
            return
        try:
            if self.schedule.is_window:
                self._take_window()
            else:
                self._take_instants(early)
        except TimingFailed as error:
            self.standing.next_at = None
            firing = self.runs.add(self.now, Reason.DUE)
            self.runs.end(firing, FiringState.FAILED, str(error), self.now)

    def restart(self) -> None:
        """Looks for the next instant from now on, as for a new schedule."""
        after = max(self.now, self.standing.last_due or 0)
        if self.schedule.is_window:
            after = max(after, math.ceil(self._rested_at()) - 1)
        self.standing.next_at = self.schedule.rule.next_after(after)

    def run_now(self) -> Firing:
        return self._admit(self.now, Reason.MANUAL)

    def wake_at(self) -> float | None:
        times = [firing.retry_at for firing in self.runs.firings]
        next_at = self.standing.next_at
        if self.live and next_at is not None:
            times.append(next_at - LEAD_S if self.now < next_at - LEAD_S else next_at)
        elif self.live and self.schedule.own is not None:
            times.append(self.now + _ASK_AGAIN_S)
        return min((time for time in times if time is not None), default=None)

    def _take_instants(self, early: bool) -> None:
        standing, schedule = self.standing, self.schedule
        if standing.next_at is None:
            self.restart()
        if standing.next_at is not None and standing.next_at <= self.now:
            self._catch_up(int(standing.next_at))
        unhindered = not schedule.depends_on and (
            schedule.overlap == "allow" or not self.runs.active
        )
        if early and unhindered and (due := standing.next_at) and due - LEAD_S <= self.now:
            self._admit(due, Reason.DUE)
            self._move_past(due)

    def _catch_up(self, first: int) -> None:
        schedule = self.schedule
        found = overdue(schedule.rule, first, self.now, schedule.missed, schedule.grace)
        if found.skipped:
            many = f"over {MAX_COUNTED:,}" if found.skipped > MAX_COUNTED else f"{found.skipped:,}"
            cause = f"{many} missed while no scheduler was running"
            self.runs.skip(first, Reason.MISSED, cause).instants = found.skipped
        for due in found.run:
            self._admit(due, Reason.DUE if self.now - due <= schedule.grace else Reason.MISSED)
        self._move_past(found.last)

    def _take_window(self) -> None:
        standing = self.standing
        if self.runs.active:
            standing.next_at = None
            return
        if standing.next_at is None or standing.next_at < self._rested_at():
            self.restart()
        if (due := standing.next_at) is None or due > self.now:
            return
        if self.now - due > STALL_S:
            second = math.floor(self.now)
            if self.schedule.rule.next_after(second - 1) == second:
                due = second
            elif self.now - due > self.schedule.grace:
                cause = "the window closed while no scheduler was running"
                self.runs.skip(due, Reason.MISSED, cause)
                self.restart()
                return
        self.runs.add(due, Reason.DUE)
        standing.last_due, standing.next_at = due, None

    def _rested_at(self) -> float:
        """When a window's job may repeat."""
        succeeded_at, failed_at = self.standing.succeeded_at or 0, self.standing.failed_at or 0
        if failed_at > succeeded_at:
            return failed_at + self.schedule.retry_gap
        return succeeded_at + (self.schedule.gap or 0)

    def _move_past(self, due: float) -> None:
        self.standing.last_due = due
        self.standing.next_at = self.schedule.rule.next_after(due, due)

    def _admit(self, due: float, reason: Reason) -> Firing:
        schedule, succeeded_at = self.schedule, self.standing.succeeded_at
        if reason is not Reason.MANUAL and within_gap(schedule, succeeded_at, due):
            gap = format_duration(schedule.gap or 0)
            return self.runs.skip(due, reason, f"it succeeded less than {gap} before")
        in_line = sum(firing.started_at is None for firing in self.runs.active)
        if in_line >= MAX_CATCH_UP:
            return self.runs.skip(due, reason, f"{in_line} runs were already waiting")
        catching_up = in_line and schedule.missed == "all"
        if schedule.overlap != "allow" and not catching_up and self._was_busy(due, reason):
            if schedule.overlap == "skip":
                return self.runs.skip(due, reason, "the run before it had not finished")
            if in_line:
                return self.runs.skip(due, reason, "another run was already queued")
        return self.runs.add(due, reason)

    def _was_busy(self, due: float, reason: Reason) -> bool:
        """Whether a run was under way at `due`. Overdue instants do not overlap: they queue."""
        if reason is Reason.MANUAL:
            return bool(self.runs.active)
        starts = (firing.started_at for firing in self.runs.active)
        return any(at is not None and at <= due for at in starts)
