"""Decides when a maintenance loop moves jobs to the quotas that its configuration names."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Final

from paceline.base.chunking import chunks
from paceline.base.logs import EventLog
from paceline.config.file import Config
from paceline.jobs.submission import split_lane
from paceline.store.database import Database
from paceline.store.jobs.dispatch import DueLane
from paceline.store.lanes import moves
from paceline.store.scope import Scope

SETTLE_S: Final = 300.0
"""For this long, a loop does not undo a move that was made since its configuration was loaded."""
_EVERY_S: Final = 60.0
_CONTESTED_EVERY_S: Final = 5.0
_AT_ONCE: Final = 500
"""Claims wait while these queues move."""

log = EventLog(__name__)


class QuotaMoves:
    """The configuration that was loaded last wins, so a deploy and a rollback both act at once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._config: Config | None = None
        self._quotas: dict[str, str] = {}
        self._loaded_at = self._looked_at = -math.inf
        self._found_nothing = False

    def look(self, config: Config, scope: Scope, now: float, due: Iterable[DueLane] = ()) -> int:
        """Returns how many queues it moved. `due` lanes in the wrong quota make it look sooner."""
        if config is not self._config:
            quotas = {name: target.quota for name, target in config.targets.items()}
            if quotas != self._quotas:
                self._loaded_at = now
            self._config, self._quotas, self._looked_at = config, quotas, -math.inf
        suspect = any(self._is_astray(each, config) for each in due)
        every_s = _CONTESTED_EVERY_S * self._found_nothing if suspect else _EVERY_S
        if abs(now - self._looked_at) < every_s:
            return 0
        moved = self._move(config, scope, max(self._loaded_at, now - SETTLE_S))
        self._looked_at, self._found_nothing = now, suspect and not moved
        return moved

    def _is_astray(self, due: DueLane, config: Config) -> bool:
        quota = split_lane(due.lane)[0]
        return quota != self._quotas.get(due.target, quota) and quota not in config.step_quotas

    def _move(self, config: Config, scope: Scope, settled_at: float) -> int:
        found = self._db.read(moves.strays, config, scope, config.ad_hoc)
        contested = {stray.paced_as for stray in found if stray.moved_at > settled_at}
        found = [stray for stray in found if stray.paced_as not in contested]
        moved = sum(self._db.write(moves.move, some, config) for some in chunks(found, _AT_ONCE))
        routes = Counter((one.paced_as, split_lane(one.lane)[0], one.quota) for one in found)
        for (target, old, new), count in routes.items() if moved else ():
            log.info("quota.changed", target=target, old=old, new=new, queues=count)
        return moved
