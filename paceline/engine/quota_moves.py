"""Decides when a maintenance loop compares its configuration's quotas with the store's."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Final

from paceline.base.logs import EventLog
from paceline.config.file import Config
from paceline.jobs.submission import split_lane
from paceline.store.database import Database
from paceline.store.jobs.dispatch import DueLane
from paceline.store.lanes import moves
from paceline.store.scope import Scope

_EVERY_S: Final = 60.0
"""Each look confirms the quotas, so this must be well below `moves.SILENT_S`."""
_FALSE_ALARM_S: Final = 5.0

log = EventLog(__name__)


class QuotaMoves:
    """The configuration that was loaded last wins, so a deploy and a rollback both act at once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._config: Config | None = None
        self._wanted: dict[str, str] = {}
        """The quotas of the served targets, as they were configured at the last look."""
        self._in_use: Mapping[str, str] = {}
        self._of_steps: set[str | None] = set()
        self._looked_at = -math.inf
        self._false_alarm = False

    def look(self, config: Config, scope: Scope, now: float, due: Iterable[DueLane] = ()) -> int:
        """Returns how many queues it moved. `due` lanes in the wrong quota make it look sooner."""
        suspect = any(map(self._is_astray, due))
        every_s = _FALSE_ALARM_S * self._false_alarm if suspect else _EVERY_S
        if config is self._config and abs(now - self._looked_at) < every_s:
            return 0
        wanted = {name: t.quota for name, t in config.targets.items() if name in scope.targets}
        loaded = {name for name, quota in wanted.items() if self._wanted.get(name) != quota}
        in_use, moved, left = self._db.write(moves.begin, config, scope, loaded)
        self._false_alarm = suspect and not moved and in_use == self._in_use
        self._wanted, self._in_use = wanted, in_use
        self._of_steps = {in_use.get(step) for t in config.targets.values() for step in t.steps}
        while left:
            more, left = self._db.write(moves.go_on, left, config)
            moved += more
        self._config, self._looked_at = config, now
        routes = Counter((one.paced_as, split_lane(one.lane)[0], one.quota) for one in moved)
        for (target, old, new), count in routes.items():
            log.info("quota.changed", target=target, old=old, new=new, queues=count)
        return len(moved)

    def _is_astray(self, due: DueLane) -> bool:
        quota = split_lane(due.lane)[0]
        return quota != self._in_use.get(due.target, quota) and quota not in self._of_steps
