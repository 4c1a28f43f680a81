"""Hosts the engine on the test's own thread, on a clock that moves only when it is told to."""

import math
import time
from collections.abc import Callable
from typing import Final

from paceline.calls.action import Call
from paceline.config.file import Config
from paceline.engine.long_holds import LongHolds
from paceline.engine.maintenance import DueJobs, StoreUptime
from paceline.engine.schedules import Ticker
from paceline.engine.spans import with_spans
from paceline.engine.steps import with_steps
from paceline.engine.store_source import StoreSource
from paceline.jobs.claims import Claim, ClaimRequest, Report
from paceline.schedules.owners import FILE
from paceline.store.database import Database
from paceline.store.jobs.dispatch import DueLane, beat
from paceline.store.schedules import definitions
from paceline.store.schedules.firing import Firer
from paceline.store.scope import Scope
from paceline.testing.apis import Apis

_SLOTS: Final = 100
_LEAST_STEP_S: Final = 0.001


class SteppedEngine:
    """Makes calls one at a time. They take none of the clock's time."""

    def __init__(self, url: str) -> None:
        self.now = float(math.floor(time.time()))
        self.db = Database(url, clock=lambda: self.now)
        self.apis = Apis(lambda: self.now)
        self.config = Config()
        self.calls = 0
        self._scope = Scope(frozenset())
        self._ask_at: dict[str, float] = {}
        """By lane, when to claim next."""
        self._due_jobs = DueJobs(self.db, lambda: (self.config, self._scope), self._wake)
        self._long_holds = LongHolds(self.db, lambda: (self.config, self._scope))
        self._ticker = Ticker(self.db, lambda: self.config, early=False)

    def configure(self, config: Config) -> None:
        if config.schedules or self.config.schedules:
            self.db.write(definitions.sync, FILE, list(config.schedules.values()))
        self.config, self._scope = config, Scope(frozenset(config.targets))
        self._firer = Firer(config)

    def run(self, until: float, is_done: Callable[[], bool], fire: bool) -> None:
        """Does what falls due up to `until`, moving the clock to each such time, until `is_done`.

        Schedules fire only with `fire`.
        """
        while True:
            next_at = self._step(fire)
            if (next_at > self.now and next_at > until) or next_at == math.inf or is_done():
                break
            self.now = max(self.now, next_at)
        self.db.write(beat)

    def _step(self, fire: bool) -> float:
        """Does some of what is due now, and returns when there is next anything to do."""
        if self._ticker.settle(timed=fire):
            return self.now
        fires_at = (fire and self.db.read(self._firer.next_due).wake_at) or math.inf
        if fires_at <= self.now:
            self._ticker()
            return self.now
        if self._long_holds.look():
            return self.now
        wait_s = self._due_jobs(StoreUptime())
        if due := sorted(lane for lane, at in self._ask_at.items() if at <= self.now):
            for lane in due:
                self._serve(lane)
            return self.now
        wakes_at = self.now + max(wait_s, _LEAST_STEP_S) if wait_s else self.now
        return min(fires_at, wakes_at, *self._ask_at.values())

    def _wake(self, due: list[DueLane]) -> None:
        self._ask_at |= {each.lane: self.now for each in due}

    def _serve(self, lane: str) -> None:
        source = StoreSource(self.db, self.config, self._scope)
        self._ask_at.pop(lane, None)
        [response] = source.claim("sandbox", [ClaimRequest(lane, (), _SLOTS)], _SLOTS)
        if response.claims:
            reports = tuple(map(self._call, response.claims))
            source.claim("sandbox", [ClaimRequest(lane, reports)], 0)
            self._ask_at[lane] = self.now
        elif response.wait_s is not None:
            self._ask_at[lane] = self.now + (
                response.wait_s and max(response.wait_s, _LEAST_STEP_S)
            )

    def _call(self, claim: Claim) -> Report:
        self.calls += 1
        targets, sent_at = self.config.targets, self.now
        target = targets[claim.target]
        result = with_steps(with_spans(self.apis.caller(target)), target, targets)(Call(claim))
        members = tuple(each.job for each in claim.members)
        return Report(claim.job, claim.token, result, sent_at, self.now, members)
