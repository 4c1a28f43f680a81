"""The same simulation, with the production claim loop and a real SQLite store in the middle."""

import math
import tempfile
import tomllib

from msgspec import Raw

from benchmarks.simulator.engine import SimulatedJob, Simulation, Trace
from paceline.config.file import parse_config
from paceline.engine.registry import TargetRegistry
from paceline.jobs.claims import Claim, ClaimRequest, Report, Result
from paceline.jobs.submission import Submission
from paceline.operations import jobs
from paceline.operations.local_backend import LocalBackend
from paceline.store.database import Database
from paceline.store.jobs.claim import claim
from paceline.store.scope import Scope

LANE, SLOTS = "api", 256
CONFIG = parse_config(tomllib.loads(f'[targets.{LANE}]\nurl = "http://127.0.0.1/"'))


class StoreSimulation(Simulation):
    """Plays only the runner's part, for plain jobs and a target with no settings.

    It takes about ten times as long. The lane's state stays in the store, and not in the trace.
    """

    def run(self) -> Trace:
        self._reports: list[Report] = []
        with tempfile.TemporaryDirectory() as folder:
            self._db = db = Database(f"sqlite:///{folder}/store.db", clock=lambda: self._now)
            try:
                backend = LocalBackend(db, TargetRegistry(CONFIG, db), lambda: None)
                jobs.submit(backend, [Submission(LANE, Raw(b"{}"), str(j.id)) for j in self.jobs])
                return super().run()
            finally:
                db.close()

    def _dispatch(self) -> None:
        slots, scope = SLOTS - self._in_flight, Scope(frozenset({LANE}))
        request, self._reports = ClaimRequest(LANE, tuple(self._reports), slots), []
        [response] = self._db.write(claim, "runner", [request], slots, CONFIG, scope, self._random)
        for each in response.claims:
            self._start(each)
        self._wake_at = math.inf
        if response.wait_s is not None:
            self._wake_after(self._now + response.wait_s)
        elif not self._events:
            self._waiting.clear()

    def _start(self, claimed: Claim) -> None:
        def report(result: Result) -> None:
            self._reports.append(Report(claimed.job, claimed.token, result, sent_at, self._now))

        sent_at = self._now
        self._send(SimulatedJob(int(claimed.id)), report)
