"""Runs jobs in this process, with no broker between the store and the runner."""

import math
import threading
import time
from collections.abc import Callable
from random import Random

from paceline.config.file import Config
from paceline.config.targets import Target
from paceline.engine.maintenance import Maintenance
from paceline.engine.runner import Runner
from paceline.jobs.claims import ClaimRequest, ClaimResponse
from paceline.store.database import Database
from paceline.store.jobs.claim import exchange
from paceline.store.jobs.dispatch import Turn
from paceline.store.scope import Scope


class DirectRunner:
    def __init__(self, db: Database, wake: Callable[[], None]) -> None:
        """`wake` is called when a job may have ended, or its lane needs another turn."""
        self._db = db
        self._wake = wake
        self._rng = Random()
        self._started = time.monotonic()
        self._runner = Runner({}, self._exchange, lambda reports: wake())
        self._tend = Maintenance(db, self._attend, lead_s=0)
        self._serving = Config(), Scope(frozenset())

    def serve(self, config: Config, wanted: Callable[[Target], bool]) -> None:
        if config is not self._serving[0]:
            targets = {name: target for name, target in config.targets.items() if wanted(target)}
            self._runner.targets = targets
            self._serving = config, Scope(frozenset(targets))

    def __call__(self) -> float:
        """Returns the seconds until it next has work."""
        return self._tend(*self._serving, time.monotonic() - self._started)

    def stop(self, wait_s: float) -> bool:
        """Says whether the calls in flight ended in time. Any others go back in line."""
        ended = self._runner.stop(wait_s)
        self._runner.crew.dismiss()
        return ended

    def _attend(self, turns: list[Turn]) -> None:
        shift = [turn.lane for turn in turns], math.inf, math.inf
        threading.Thread(target=self._runner.attend, args=shift, daemon=True).start()

    def _exchange(self, request: ClaimRequest) -> ClaimResponse:
        grant = self._db.write(exchange, request, *self._serving, self._rng)
        if request.reports:
            self._wake()
        return grant
