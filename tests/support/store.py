import tomllib
from random import Random
from types import SimpleNamespace

from msgspec import Raw
from msgspec.structs import replace

from paceline.config.file import parse_config
from paceline.engine.registry import TargetRegistry
from paceline.jobs import payloads
from paceline.jobs.claims import ClaimRequest, Report, Result
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes
from paceline.operations.local_backend import LocalBackend
from paceline.pipeline.ingest import Ingest
from paceline.replies import read_reply
from paceline.store.database import Database
from paceline.store.jobs.claim import claim as claim_jobs
from paceline.store.jobs.dispatch import DueLanes
from paceline.store.jobs.leases import expire_leases
from paceline.store.jobs.leases import renew as renew_leases
from paceline.store.scope import Scope
from tests.support.databases import share_compiled_statements, skip_disk_waits


class Store:
    """The real store, with the test as its runner. With `fake_clock`, its time is `now`."""

    def __init__(self, url, fake_clock=False):
        self.db = Database(url, clock=(lambda: self.now) if fake_clock else None)
        share_compiled_statements(self.db)
        if fake_clock:
            skip_disk_waits(self.db)
        self.now = 1_800_000_000.0
        self.rng = Random(1)
        self.configure()

    def configure(self, settings="", more="", url="http://127.0.0.1/"):
        action = f'url = "{url}"' if url else ""
        text = f"[targets.api]\n{action}\n{settings}\n{more}"
        self.config = parse_config(tomllib.loads(text))
        self.scope = Scope(frozenset(self.config.targets))
        self.backend = LocalBackend(self.db, TargetRegistry(self.config, self.db), lambda: None)

    def submit(self, *ids, target="api", payload=None, **fields):
        batch = [
            Submission(target, Raw(payloads.encode(payload or {"id": id})), id, **fields)
            for id in ids
        ]
        jobs.submit(self.backend, batch)

    def exchange(self, lane="api", *, reports=(), renew=(), slots=0, scope=None):
        """Renews, reports and claims, as a runner's two threads would between them."""
        scope, leases = scope or self.scope, [(claim.job, claim.token) for claim in renew]
        stop = self.db.write(renew_leases, leases, scope.targets) if leases else ()
        [response] = self.claim_lanes([ClaimRequest(lane, tuple(reports), slots)], slots, scope)
        return replace(response, stop=tuple(job for job, _ in stop))

    def claim_lanes(self, requests, slots, scope=None):
        scope = scope or self.scope
        return self.db.write(claim_jobs, "test", requests, slots, self.config, scope, self.rng)

    def claim(self, lane="api", slots=100, **options):
        return self.exchange(lane, slots=slots, **options).claims

    def report(self, claim, status=200, headers=None, body=b"{}"):
        result = Result(read_reply(status, headers or {}, body, now=self.now), status, body)
        return Report(claim.job, claim.token, result, self.now - 0.01, self.now)

    def answer(self, claim, *reply, lane="api", **more):
        self.now += 0.01
        return self.exchange(lane, reports=[self.report(claim, *reply, **more)])

    def drain(self, lane="api", respond=lambda claim: (200,), until_s=10_000, **options):
        """Calls until nothing waits. Returns each claim with its time."""
        called, ends_at = [], self.now + until_s
        while self.now < ends_at:
            grant = self.exchange(lane, slots=100, **options)
            called += [(claim, self.now) for claim in grant.claims]
            if grant.claims:
                self.now += 0.01
                reports = [self.report(claim, *respond(claim)) for claim in grant.claims]
                self.exchange(lane, reports=reports, **options)
            elif grant.wait_s is None:
                break
            else:
                self.now += grant.wait_s + 0.0001
        return called

    def order(self, *arguments, **options):
        return [claim.id for claim, _ in self.drain(*arguments, **options)]

    def release(self):
        release = DueLanes(self.scope).release
        return [due.lane for due in self.db.write(lambda tx: release(tx, tx.now))]

    def lapse(self):
        return self.db.write(expire_leases, self.config, self.rng)

    def job(self, id):
        return jobs.show_job(self.backend, id).job

    def calls(self, id):
        return jobs.show_job(self.backend, id).calls

    @property
    def counts(self):
        return lanes.get_status(self.backend).counts


def ingest(store, *pulled):
    Ingest(SimpleNamespace(db=store.db, config=store.config)).take(pulled)
