"""Fills the store at the given URL. It runs under commit 09379ca, so it uses that commit's names.

It plays the runners, on a clock of its own, and prints a JSON record for the tests: the time, what
each view showed, the calls made so far, the tokens, and the messages left in Pub/Sub.
"""

import json
import sys
import tomllib
from pathlib import Path
from random import Random
from unittest import mock

import msgspec
from msgspec import Raw
from paceline.access import Access, Role
from paceline.alerts.sentry import Sentry
from paceline.operations.site import Site
from paceline.pipeline.messages import Envelope, Message
from paceline.schedules.duty import Ticker
from paceline.store.catalog import Catalog
from paceline.store.jobs.exchange import exchange
from paceline.workers.manifest import Manifest

from paceline.config.file import parse_config
from paceline.files.options import Records
from paceline.jobs.claims import Exchange, Report, Result
from paceline.jobs.records import JobFilter
from paceline.jobs.runs import RunPlan
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes, runs, schedules, tokens, workers
from paceline.operations.index import all_operations
from paceline.pipeline.ingest import Ingest
from paceline.replies import read_reply
from paceline.sending import command
from paceline.sending.delivery import Delivery
from paceline.sending.options import Options
from paceline.sending.spool import Spool
from paceline.store.database import Database
from paceline.store.jobs.dispatch import lapse_leases
from paceline.store.jobs.pruning import prune
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction

HOUR = 3600
START = 1_700_002_800.0  # On the hour.


class Deployment:
    def __init__(self, url):
        self.now, self.rng = START, Random(1)
        self.db = Database(url)
        deployed = parse_config(
            tomllib.loads(Path(__file__).with_name("paceline.toml").read_text())
        )
        self.site = Site(self.db, Catalog(deployed, self.db), lambda: None)
        self.calls, self.messages, self.tokens = [], [], {}

    @property
    def config(self):
        return self.site.catalog.config

    def submit(self, target, *ids, **fields):
        jobs.submit(self.site, [submission(target, id, **fields) for id in ids])

    def exchange(self, lane, reports=(), slots=0, run=None):
        request = Exchange(lane, "released", tuple(reports), (), slots)
        scope = Scope(frozenset(self.config.targets), run)
        grant = self.db.write(exchange, request, self.config, scope, self.rng)
        self.log(lane, grant.claims)
        return grant

    def log(self, lane, claims):
        self.calls += [(lane, c.id, self.now, c.idempotency_key, c.job, c.token) for c in claims]

    def claim(self, lane, run=None):
        while not (grant := self.exchange(lane, slots=1, run=run)).claims:
            self.now += grant.wait_s + 0.001
        return grant.claims[0]

    def report(self, claim, status=200, headers=None, body=b"{}"):
        self.now += 0.02
        result = Result(read_reply(status, headers or {}, body, now=self.now), status, body)
        return Report(claim.job, claim.token, result, self.now - 0.02, self.now)

    def call(self, lane, *reply, run=None):
        self.exchange(lane, [self.report(self.claim(lane, run), *reply)], run=run)

    def queue(self, envelope):
        self.messages += envelope.messages()


def submission(target, id, **fields):
    return Submission(target, Raw(json.dumps({"id": id})), id, **fields)


def numbered(name, count):
    return [f"{name}-{n}" for n in range(count)]


def add_pruned_job(d):
    d.submit("api", "pruned")
    d.call("api")
    d.now += 1
    d.db.write(prune, 0)


def add_schedules(d):
    """`report` has run twice, each time after `fetch`."""
    schedules.follow_file(d.site)
    settings = {"every": "day", "at": "9am", "target": "report", "payload": {"text": "daily"}}
    schedules.add_schedule(d.site, "daily", settings)
    schedules.pause_schedule(d.site, "daily")
    ticker = Ticker(d.db, lambda: d.config, early=True)
    for hour in (1, 2):
        d.now = START + hour * HOUR + 0.1
        for _ in range(5):
            ticker.settle()
            ticker()
            for claim in d.exchange("report", slots=5).claims:
                d.exchange("report", [d.report(claim)])


def add_learned_limits(d):
    """`learned` meets a silent limit of 2 a second. `reported` is told to wait for 10 minutes."""
    d.submit("learned", *numbered("learned", 50))
    accepted = []
    while len(accepted) < 40:
        claim = d.claim("learned")
        allowed = sum(at > d.now - 1 for at in accepted) < 2
        accepted += [d.now] * allowed
        d.exchange("learned", [d.report(claim, 200 if allowed else 429)])
    d.submit("reported", *numbered("reported", 3))
    quota = {"X-RateLimit-Limit": "10", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "600"}
    d.call("reported", 200, quota)


def add_stopped_lanes(d):
    d.submit("locked", *numbered("locked", 5))
    for _ in range(4):
        d.call("locked", 401)
    d.submit("paused", *numbered("paused", 2))
    lanes.pause(d.site, "paused")


def add_runs(d):
    """`users` was interrupted before all its rows were recorded. `orders` is the service's."""
    for target, room in (("users", 4), ("orders", None)):
        options = Options(file=Path(f"{target}.jsonl"), to=target)
        profile = runs.describe_target(d.site, target)
        with Spool(d.site, profile, options) as spool:
            spool.fill(Records(enumerate(({"n": n} for n in range(6)), 1)))
            plan = RunPlan(
                target=target,
                source=options.file.name,
                content_digest=spool.content_digest,
                shape_digest=profile.shape_digest,
                total=spool.total,
                columns=spool.columns,
                tabular=spool.tabular,
                command=command.remember(options),
            )
            delivery = Delivery(d.site, runs.open_run(d.site, plan), spool, private=True)
            delivery.record(room)
            for n in range(3):
                d.call(target, 200, {}, b'{"row":%d}' % n, run=delivery.run.id)
            delivery.leave(share=room is None)


def add_finished_jobs(d):
    d.submit("api", "succeeded", "dead", "retrying", "cancelled")
    jobs.cancel(d.site, JobFilter(ids=("cancelled", "cancelled-early")))
    d.call("api", 200, {}, '{"price":1.10,"name":"Zoë"}'.encode())
    d.call("api", 422, {}, b"no such team")
    d.call("api", 500)
    d.submit("api", "after-the-failure")
    while jobs.show_job(d.site, "after-the-failure").job.state != "succeeded":
        claim = d.claim("api")
        d.exchange("api", [d.report(claim, 500 if claim.id == "retrying" else 200)])
    d.submit("careful", "uncertain")
    d.claim("careful")
    d.now += 60
    d.db.write(lapse_leases, d.config, d.rng)


def add_spent_quota(d):
    d.submit("hourly", *numbered("hourly", 7))
    d.submit("tuned", *numbered("tuned", 5))
    lanes.set_limits(d.site, "tuned", ["2/hour"])
    for key in "ab":
        d.submit("shops", *numbered(f"shop-{key}", 6), key=key)
    for lane in ("hourly", "hourly", "tuned", "tuned", "shops/a", "shops/a", "shops/b"):
        d.call(lane)


def add_workers(d):
    d.tokens["reader"] = tokens.create_token(d.site, "reader", Access(Role.VIEWER, ("api",)))
    access = Access(Role.SUBMITTER, groups=("billing",))
    d.tokens["billing"] = tokens.create_token(d.site, "billing", access)
    manifest = Manifest(
        source="app",
        tasks={"invoice": {"limits": ["2/hour"]}},
        schedules={"monthly": {"cron": "0 0 1 * *", "target": "invoice"}},
    )
    workers.register_worker(d.site, "billing", "old-worker", 4, manifest)
    d.submit("invoice", *numbered("invoice", 4))
    grant = workers.work(d.site, "billing", "old-worker", ("invoice",), "invoice", slots=1)
    d.log("invoice", grant.claims)


def add_unfinished_jobs(d):
    """The runner of `reported-late` and `throttled-late` put its reports on the task queue."""
    d.submit("api", "reported-late")
    late = {"api": [d.report(d.claim("api"), 201, {}, b'{"late":true}')]}
    d.submit("api", "throttled-late", key="t")
    late["api/t"] = [d.report(d.claim("api/t"), 429, {"Retry-After": "30"}, b"slow down")]
    d.queue(Envelope(reports=late))
    d.submit("api", *numbered("ordered", 3), order_key="x")
    d.submit("narrow", *numbered("narrow", 10))
    while len(together := d.exchange("narrow", slots=3).claims) < 3:  # They share a token.
        d.exchange("narrow", [d.report(claim) for claim in together])
    for lane in ("api", "hourly", "shops/b"):
        d.claim(lane)
    d.submit("api", "waiting")
    d.submit("api", "urgent", priority=5)
    d.submit("api", "delayed", run_at=d.now + HOUR)
    d.submit("api", "overdue", run_at=d.now + 20, deadline_at=d.now + 21)


def add_messages(d):
    given = {"key": "t", "cost": 2, "priority": 1, "order_key": "o", "deadline_at": d.now + HOUR}
    queued = [submission("api", "queued", run_at=d.now + 900, **given)]
    queued += [submission("api", id) for id in ("cancelled-early", "succeeded", "pruned")]
    for envelope in (Envelope(jobs=queued), Envelope(turns=["api", "shops/a"]), Envelope()):
        d.queue(envelope)
    bare = Message(b'{"id":"bare"}', {"target": "api"}, "bare", "2023-11-15T01:00:00Z")
    republished = bare.stamped()
    d.messages += [bare, Message(republished.data, republished.attributes, "2")]
    Ingest(d, d.rng).take([Message(b'{"id":"parked"}', {"target": "later"}, "parked")])


def views(d):
    """Each is a REST route, its arguments, and its answer."""
    by_path = {op.path: op for op in all_operations() if op.method == "GET"}
    others = [name for name in d.config.targets if name != "learned"]
    whole = ("status", "targets", "runs", "schedules", "tokens", "groups", "alerts")
    asked = [(path, {}) for path in whole]
    asked += [("jobs", {"targets": others}), ("jobs/causes", {"state": "dead"})]
    asked += [("job", {"id": id}) for id in ("succeeded", "dead", "retrying", "uncertain")]
    asked += [("schedule/history", {"name": name}) for name in ("report", "fetch")]
    for run in runs.list_runs(d.site):
        asked += [(f"run/{part}", {"run": run.id}) for part in ("results", "tally", "summary")]
    for path, arguments in asked:
        op = by_path[f"/api/{path}"]
        answer = op(d.site, **op.from_request(msgspec.convert(arguments, op.request_type)))
        yield op.path, arguments, answer


def main(url):
    d = Deployment(url)
    with (
        mock.patch.object(Transaction, "now", property(lambda _: d.now)),
        mock.patch("time.time", lambda: d.now),
    ):
        add_pruned_job(d)
        add_schedules(d)
        add_learned_limits(d)
        add_stopped_lanes(d)
        add_runs(d)
        add_finished_jobs(d)
        add_spent_quota(d)
        add_workers(d)
        add_unfinished_jobs(d)
        add_messages(d)
        Sentry(d.db, d.site.catalog).look(HOUR)
        parts = {"views": list(views(d)), "calls": d.calls, "messages": d.messages}
    d.db.close()
    lines = (
        f'"{name}": [\n' + ",\n".join(msgspec.json.encode(item).decode() for item in items) + "\n]"
        for name, items in parts.items()
    )
    print(f'{{"now": {d.now}, "tokens": {json.dumps(d.tokens)},\n' + ",\n".join(lines) + "}")


if __name__ == "__main__":
    main(sys.argv[1])
