import json
import tomllib

import pytest
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.access import Access, Role
from paceline.config.file import parse_config
from paceline.engine.alerts import AlertMonitor
from paceline.engine.registry import TargetRegistry
from paceline.jobs.claims import Report, Result
from paceline.jobs.records import JobFilter
from paceline.jobs.submission import Submission
from paceline.operations import jobs, schedules, workers
from paceline.operations.local_backend import LocalBackend
from paceline.replies import Outcome, Reply
from paceline.schedules.manifest import Manifest
from paceline.store.database import Database
from tests.support.databases import share_compiled_statements, skip_disk_waits

FILE = """
alerts.target = "pager"
[targets.pager]
url = "http://127.0.0.1/"
"""


class Service:
    """The real store on a clock that the test moves, with the test playing the workers."""

    def __init__(self, url):
        self.db = Database(url, clock=lambda: self.now)
        share_compiled_statements(self.db)
        skip_disk_waits(self.db)
        self.now = 1_800_000_000.0
        self.deploy()

    def deploy(self, more=""):
        self.registry = TargetRegistry(parse_config(tomllib.loads(FILE + more)), self.db)
        self.backend = LocalBackend(self.db, self.registry, lambda: None)

    def holder(self, group):
        return replace(self.backend, access=Access(Role.SUBMITTER, groups=(group,)))

    def register(self, worker, tasks=("invoice",), scheduled=(), group="billing", source="app"):
        self.now += 0.01
        manifest = Manifest(
            source=source,
            tasks=tasks if isinstance(tasks, dict) else {name: {} for name in tasks},
            schedules=scheduled
            if isinstance(scheduled, dict)
            else {name: {"cron": "@hourly", "target": name} for name in scheduled},
        )
        return workers.register_worker(self.holder(group), group, worker, 4, manifest)

    def beat(self, worker, **options):
        return workers.heartbeat(self.holder("billing"), "billing", worker, **options)

    def leave(self, worker):
        workers.leave_group(self.holder("billing"), "billing", worker)

    def submit(self, *ids, target="invoice", payload="null", **fields):
        jobs.submit(self.backend, [Submission(target, Raw(payload), id, **fields) for id in ids])

    def work(self, worker, lane="invoice", tasks=("invoice",), group="billing", **options):
        return workers.work(self.holder(group), group, worker, tasks, lane, **options)

    def report(self, claim, outcome=Outcome.SUCCESS, body=b"", **reply):
        result = Result(Reply(outcome, **reply), body=body)
        return Report(claim.job, claim.token, result, self.now - 0.01, self.now)

    def run_one(self, outcome, worker="a", lane="invoice", **reply):
        (claim,) = self.work(worker, lane, slots=1).claims
        self.now += 0.02
        self.work(worker, lane, reports=(self.report(claim, outcome, **reply),))

    def look(self, after_s=0, alive=(), in_contact_s=60):
        self.now += after_s
        for worker in alive:
            self.beat(worker)
        AlertMonitor(self.db, self.registry).look(in_contact_s)

    @property
    def config(self):
        return self.registry.config

    @property
    def notices(self):
        found = jobs.list_jobs(self.backend, JobFilter(targets=("pager",)))
        return [json.loads(bytes(job.input)) for job in reversed(found)]

    @property
    def told(self):
        return [(notice["kind"], notice["state"]) for notice in self.notices]

    @property
    def schedules(self):
        return [one.name for one in schedules.list_schedules(self.backend)]


@pytest.fixture
def service(database_url, templates):
    service = Service(database_url)
    yield service
    service.db.close()
