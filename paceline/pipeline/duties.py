"""What the dispatcher sees to each time it wakes."""

import math
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from paceline.engine.alerts import AlertMonitor
from paceline.engine.maintenance import Maintenance
from paceline.engine.schedules import Firings
from paceline.pipeline.ingest import Ingest
from paceline.pipeline.services import Services
from paceline.pipeline.turns import TurnPublisher
from paceline.store.jobs import dispatch
from paceline.store.jobs.pruning import prune

RELEASE_LEAD_S: Final = 0.7
"""A turn leaves this early, so that the function is already waiting when the permit comes."""
HEARTBEAT_S: Final = 5.0
_LONGEST_GAP_S: Final = 5.0


MaintenanceTask = Callable[[float], float]
"""Takes the seconds for which the store has answered without a break, and returns the seconds
until it next has something to do. It may be called sooner."""


def standard_duties(services: Services, ingest: Ingest) -> list[MaintenanceTask]:
    tend = _tending_for(services)

    def turns(in_contact_s: float) -> float:
        return tend(services.config, services.scope, in_contact_s)

    # The stack of a `send` minds its own run, and must not pass for the service.
    if services.settings.run:
        return [turns]
    # Firings come first, so that their jobs get a turn in the same pass.
    return [
        Firings(services),
        WhileAwake(turns),
        WhileAwake(AlertMonitor(services.db, services.catalog)),
        Housekeeping(services, ingest),
    ]


@lru_cache(maxsize=1)
def _tending_for(services: Services) -> Maintenance:
    """One for all of a process's cron requests, so that it knows when the settings are new."""
    return Maintenance(services.db, TurnPublisher(services).publish, RELEASE_LEAD_S)


class WhileAwake:
    """For a duty that judges others by their silence. A frozen service was not listening either."""

    def __init__(self, duty: MaintenanceTask) -> None:
        self._duty = duty
        self._called_at = time.monotonic()
        self._awake_since = -math.inf

    def __call__(self, in_contact_s: float) -> float:
        now = time.monotonic()
        if now - self._called_at > _LONGEST_GAP_S:
            self._awake_since = now
        self._called_at = now
        return self._duty(min(in_contact_s, now - self._awake_since))


class Housekeeping:
    def __init__(self, services: Services, ingest: Ingest) -> None:
        self._services = services
        self._ingest = ingest
        self._next_at = 0.0

    def __call__(self, in_contact_s: float) -> float:
        if time.monotonic() >= self._next_at:
            db = self._services.db
            db.write(dispatch.beat)
            self._ingest.unpark()
            more = db.write(prune, self._services.config.keep_finished_s)
            self._next_at = time.monotonic() + (0.1 if more else HEARTBEAT_S)
        return self._next_at - time.monotonic()
