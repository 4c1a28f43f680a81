"""Gives a runner its jobs straight from the store."""

from collections.abc import Callable, Sequence
from random import Random

from paceline.engine.erasures import ErasureWatch
from paceline.jobs.claims import ClaimRequest, ClaimResponse, Lease
from paceline.jobs.rules import JobRules
from paceline.store.database import Database
from paceline.store.jobs import claim, leases
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction


class StoreSource:
    """A `JobSource`. Its host may replace `serving` at any time, from any thread."""

    def __init__(
        self,
        db: Database,
        rules: JobRules,
        scope: Scope,
        on_claim: Callable[[Transaction], None] = lambda tx: None,
        on_reported: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_claim` runs at the end of each claim, and `on_reported` after its commit."""
        self.serving = rules, scope
        self._db = db
        self._on_claim = on_claim
        self._on_reported = on_reported
        self._rng = Random()
        self._erasures = ErasureWatch()

    def claim(
        self, runner: str, requests: Sequence[ClaimRequest], slots: int
    ) -> list[ClaimResponse]:
        def work(tx: Transaction) -> list[ClaimResponse]:
            responses = claim.claim(tx, runner, requests, slots, *self.serving, self._rng)
            self._on_claim(tx)
            self._erasures.look(tx)
            return responses

        responses = self._db.write(work)
        if any(request.reports for request in requests):
            self._on_reported()
        return responses

    def renew(self, held: Sequence[Lease], /) -> list[Lease]:
        return self._db.write(leases.renew, held, self.serving[1].targets)
