"""The same simulation, with the production claim loop and a real SQLite store in the middle."""

import math
import tempfile

from msgspec import Raw, json

from benchmarks.simulator.engine import SimulatedJob, Simulation, Trace
from paceline.config.file import Config, parse_config
from paceline.engine.registry import TargetRegistry
from paceline.jobs.claims import Claim, ClaimRequest, Report, Result
from paceline.jobs.submission import Submission
from paceline.operations import jobs
from paceline.operations.local_backend import LocalBackend
from paceline.pacing import Policy
from paceline.store.database import Database
from paceline.store.jobs.claim import claim
from paceline.store.scope import Scope

LANE, SLOTS = "api", 256


class StoreSimulation(Simulation):
    """Plays only the runner's part.

    It takes about seven times as long. The lane's state stays in the store, and not in the trace.
    """

    def run(self) -> Trace:
        self._reports: list[Report] = []
        self._config = _config(self.policy)
        self._by_id = {str(job.id): job for job in self.jobs}
        with tempfile.TemporaryDirectory() as folder:
            self._db = db = Database(f"sqlite:///{folder}/store.db", clock=lambda: self._now)
            try:
                backend = LocalBackend(db, TargetRegistry(self._config, db), lambda: None)
                jobs.submit(backend, list(map(_submission, self.jobs)))
                return super().run()
            finally:
                db.close()

    def _dispatch(self) -> None:
        slots, scope = SLOTS - self._in_flight, Scope(frozenset({LANE}))
        request, self._reports = ClaimRequest(LANE, tuple(self._reports), slots), []
        [response] = self._db.write(
            claim, "runner", [request], slots, self._config, scope, self._random
        )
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
        self._send(self._by_id[claimed.id], report)


def _config(policy: Policy) -> Config:
    limits = [f"{limit.amount:g}/{limit.period_s:g}s" for limit in policy.limits]
    cap = {"concurrency": policy.concurrency} if policy.concurrency else {}
    return parse_config({"targets": {LANE: {"url": "http://127.0.0.1/", "limits": limits, **cap}}})


def _submission(job: SimulatedJob) -> Submission:
    payload = json.encode({"max_tokens": round(job.cost.tokens)})
    return Submission(LANE, Raw(payload), str(job.id))
