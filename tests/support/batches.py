"""The real store and callers against a test's batch endpoint, on a fake clock."""

import re
from collections import Counter

from msgspec import Raw
from msgspec.json import decode, encode

from paceline.calls.action import Call
from paceline.engine.steps import caller_of
from paceline.jobs.claims import Report
from paceline.jobs.records import JobFilter
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes
from paceline.store.jobs.views import list_jobs

PLAIN = 'size = 10, items = "items", results = "results"'


def items_of(call):
    return call.json["items"]


def numbers_of(call):
    return [item["n"] for item in items_of(call)]


def each_item(result):
    """An endpoint that answers each item with `result(item)`, in order."""
    return lambda call: (200, {"results": [result(item) for item in items_of(call)]})


def created(item):
    return {"status": 201, "body": {"made": item["n"]}}


def unless(is_bad, *refusal):
    """An endpoint that answers a whole call with `refusal` if any item is bad."""
    accept = each_item(created)
    return lambda call: refusal if any(map(is_bad, numbers_of(call))) else accept(call)


class Engine:
    def __init__(self, store, api):
        self.store, self.api = store, api
        api.respond = each_item(created)
        self.sent_at = []
        self.configure()

    def configure(self, batch=PLAIN, settings=""):
        self.load(f'[targets.bulk]\nurl = "https://example.com"\nbatch = {{ {batch} }}\n{settings}')

    def load(self, toml):
        self.store.configure(more=re.sub(r'https://[^/"]+', self.api.url, toml))

    def submit(self, payloads, target="bulk", start=0, **fields):
        """Their ids count up from `start`. A number stands for that many payloads."""
        if isinstance(payloads, int):
            payloads = [{"n": n} for n in range(start, start + payloads)]
        numbered = enumerate(payloads, start)
        new = [Submission(target, Raw(encode(each)), str(n), **fields) for n, each in numbered]
        jobs.submit(self.store.backend, new)

    def call(self, claim):
        """Claims and reports are copied as they would be on their way to and from a worker."""
        targets, now = self.store.config.targets, self.store.now
        claim = decode(encode(claim), type=type(claim))
        result = caller_of(targets[claim.target], targets)(Call(claim))
        self.sent_at.append(now)
        members = tuple(member.job for member in claim.members)
        report = Report(claim.job, claim.token, result, now, now + 0.01, members)
        return decode(encode(report), type=Report)

    def turn(self, lane="bulk"):
        """Makes the calls that may start. Returns how long to wait, or None if nothing does."""
        granted = self.store.exchange(lane, slots=100)
        if not granted.claims:
            return granted.wait_s
        reports = list(map(self.call, granted.claims))
        self.store.now += 0.01
        self.store.exchange(lane, reports=reports)
        return 0.0

    def run(self, *lanes, for_s=3600):
        ends_at = self.store.now + for_s
        while self.store.now < ends_at:
            waits = [wait for lane in lanes or ["bulk"] if (wait := self.turn(lane)) is not None]
            if not waits:
                return
            self.store.now += min(waits) + 0.001

    @property
    def jobs(self):
        """In the order of their submission."""
        return self.store.db.read(list_jobs, JobFilter(), 10_000)[::-1]

    @property
    def states(self):
        return Counter(job.state.value for job in self.jobs)

    def ids(self, state):
        return [int(job.id) for job in self.jobs if job.state == state]

    @property
    def batches(self):
        return list(map(numbers_of, self.api.calls))

    @property
    def lane(self):
        return lanes.get_status(self.store.backend).lanes[0]


def response_of(job):
    return decode(job.response)
