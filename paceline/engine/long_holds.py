"""Carries out `on_held` and `give_up_after`, as part of every host's maintenance."""

from collections.abc import Callable
from typing import Final

from paceline.base.chunking import BATCH
from paceline.base.logs import EventLog
from paceline.config.file import Config
from paceline.engine.maintenance import Periodic
from paceline.jobs.long_holds import ON_HELD_AFTER_S, held_job, hopeless_before
from paceline.jobs.submission import NewJob
from paceline.store.database import Database
from paceline.store.jobs.long_holds import HeldQueue, give_up, held_queues, tell
from paceline.store.scope import Scope

_LOOK_EVERY_S: Final = 1.0
_PAGE: Final = 100
"""Held queues in one look, so that thousands of them never hold up the loop."""

log = EventLog(__name__)


class LongHolds(Periodic):
    """Goes round the held queues. Any number of processes may, since each step is idempotent."""

    def __init__(self, db: Database, serving: Callable[[], tuple[Config, Scope]]) -> None:
        super().__init__(_LOOK_EVERY_S, self.look)
        self._db = db
        self._serving = serving
        self._after_id = 0
        self._told: dict[int, float] = {}
        """By queue, the start of the hold that was last reported. It only saves writes."""

    def look(self) -> bool:
        """Deals with one page of queues. Returns whether there is more to do."""
        config, scope = self._serving()
        served = (config.targets[name] for name in scope.targets)
        if not (names := frozenset(t.name for t in served if t.on_held or t.give_up_after)):
            return False
        page, now = self._db.read(held_queues, Scope(names, scope.run), self._after_id, _PAGE)
        if not scope.run:  # A `send` runs only its file's jobs, and shows a hold to its user.
            self._call_back(page, config, now)
        for queue in page:
            patience_s = config.targets[queue.target].give_up_after
            if patience_s and hopeless_before(queue.pace, patience_s, now) is not None:
                if ended := self._db.write(give_up, queue, patience_s):
                    log.warning("lane.gave_up", lane=queue.lane, target=queue.target, jobs=ended)
                if ended == BATCH:
                    self._after_id = queue.id - 1
                    return True
        self._after_id = page[-1].id if len(page) == _PAGE else 0
        return False

    def _call_back(self, page: list[HeldQueue], config: Config, now: float) -> None:
        batch: dict[str, tuple[str, NewJob]] = {}
        told = {}
        for queue in page:
            target, hold = config.targets[queue.target], queue.pace.hold
            if not (target.on_held and hold) or self._told.get(queue.id) == hold.since:
                continue
            # Once its jobs are given up, the queue is no longer looked at.
            patience_s = target.on_held_after or ON_HELD_AFTER_S
            patience_s = min(patience_s, target.give_up_after or patience_s)
            if hopeless_before(queue.pace, patience_s, now) is not None:
                job = held_job(queue.lane, queue.target, hold, config.targets[target.on_held])
                batch[job.submission.id], told[queue.id] = (queue.lane, job), hold.since
        if batch:
            self._db.write(tell, list(batch.values()), now)
            self._told |= told
