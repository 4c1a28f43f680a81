"""The maintenance task that notices lost workers, and raises and ends alerts."""

import time
from typing import Final

from paceline.base.logs import EventLog
from paceline.base.timings import WORKER_LOST_AFTER_S
from paceline.config.file import Config
from paceline.engine.maintenance import StoreUptime
from paceline.engine.registry import TargetRegistry
from paceline.store.alerts import raising
from paceline.store.database import Database
from paceline.store.transaction import Transaction
from paceline.store.workers import registry

LOOK_EVERY_S: Final = 3.0

log = EventLog(__name__)


class AlertMonitor:
    def __init__(self, db: Database, registry: TargetRegistry) -> None:
        self._db = db
        self._registry = registry
        self._next_at = 0.0

    def __call__(self, uptime: StoreUptime) -> float:
        if time.monotonic() >= self._next_at:
            self._next_at = time.monotonic() + LOOK_EVERY_S
            if self.look(uptime.seconds()):
                return 0.0  # Its notices are jobs, and due now.
        return self._next_at - time.monotonic()

    def look(self, uptime_s: float) -> bool:
        """Says whether there was news. With none, it takes no lock and writes nothing."""
        # A worker's silence counts only while the service could have heard from it.
        settled = uptime_s > WORKER_LOST_AFTER_S
        config = self._registry.config
        if not self._db.read(_has_news, config, settled):
            return False
        found = self._db.write(_act, config, settled)
        for alert in found.new:
            log.warning("alert.raised", kind=alert.kind.value, subject=alert.subject)
        for alert in found.over:
            log.info("alert.recovered", kind=alert.kind.value, subject=alert.subject)
        return True


def _has_news(tx: Transaction, config: Config, settled: bool) -> bool:
    found = raising.survey(tx, config.targets, config.alerts, settled)
    return found.has_news or (settled and registry.has_silent(tx))


def _act(tx: Transaction, config: Config, settled: bool) -> raising.Survey:
    registry.lock(tx)
    if settled:
        registry.mark_silent(tx)
    return raising.act(tx, config.targets, config.alerts, settled)
