"""One pass over the store: give turns, end waits that have run out, and create callbacks."""

import math
from collections.abc import Callable
from functools import lru_cache
from random import Random

from paceline.base.logs import EventLog
from paceline.base.timings import LEASE_S
from paceline.config.file import Config
from paceline.store.database import Database
from paceline.store.jobs import dispatch
from paceline.store.jobs.callbacks import create_callbacks
from paceline.store.jobs.dispatch import Dispatch, Turn
from paceline.store.jobs.insert import BATCH
from paceline.store.scope import Scope

log = EventLog(__name__)
_dispatch_for = lru_cache(maxsize=4)(Dispatch)


class Maintenance:
    def __init__(self, db: Database, give: Callable[[list[Turn]], None], lead_s: float) -> None:
        """Turns go to `give`, `lead_s` before they are due."""
        self._db = db
        self._give = give
        self._lead_s = lead_s
        self._rng = Random()
        self._tended_under: Config | None = None

    def __call__(self, config: Config, scope: Scope, in_contact_s: float) -> float:
        """Returns the seconds until the next pass is needed."""
        db, statements = self._db, _dispatch_for(scope)
        if config is not self._tended_under:
            db.write(statements.reconsider)
            self._tended_under = config
        agenda = db.read(statements.agenda)
        turn_in_s = (agenda.turn_at or math.inf) - self._lead_s - agenda.now
        changed = 0
        if turn_in_s <= 0 and (turns := db.write(statements.release, self._lead_s)):
            self._give(turns)
            if len(turns) < BATCH:  # A lane that is being fed is due again at once.
                turn_in_s = self._lead_s / 3
        # After an outage, runners get time to renew their leases and report what they did.
        if (agenda.lease_ends_at or math.inf) < agenda.now and in_contact_s > LEASE_S / 2:
            changed += (lapsed := db.write(dispatch.expire_leases, config, self._rng))
            if lapsed:
                log.warning("leases.lapsed", count=lapsed)
        if (agenda.deadline_at or math.inf) < agenda.now:
            changed += db.write(dispatch.expire_overdue)
        if agenda.callback_owed:
            changed += db.write(create_callbacks, config, scope)
        return 0.0 if changed else turn_in_s
