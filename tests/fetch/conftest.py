import json
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import pytest
from msgspec import Raw

from paceline.base.errors import NotFound
from paceline.jobs.submission import Submission
from paceline.operations import fetches, jobs
from paceline.store.jobs.callbacks import create_callbacks
from tests.support.steps import Engine


def query(call):
    return dict(parse_qsl(urlsplit(call.path).query))


def items(start, end):
    return [{"id": n} for n in range(start, end)]


def in_turn(*replies):
    """Answers each call with the next reply. One that is no tuple is the body of a 200."""
    left = iter(replies)
    return lambda call: reply if isinstance(reply := next(left), tuple) else (200, reply)


class Fetching(Engine):
    """Fetches from the target `list`, with the maintenance loop's part done by the test."""

    def target(self, pages="", url="/list", more='method = "GET"'):
        self.configure(f'[targets.list]\nurl = "URL{url}"\npages = {{ {pages} }}\n{more}')

    def submit(self, payload=b"{}", **fields):
        self.id = f"fetch-{self.store.now}"
        jobs.submit(self.store.backend, [Submission("list", Raw(payload), self.id, **fields)])

    def settle(self):
        store = self.store
        while store.db.write(create_callbacks, store.config, store.scope):
            pass

    def turn(self, lane):
        claims = super().turn(lane)
        self.settle()
        return claims

    def finish(self, *lanes):
        self.run("list", *lanes)
        return self.state

    def fetch(self, *arguments, lanes=(), **more):
        """Returns the records of a new fetch, which has to succeed."""
        if arguments or more:
            self.target(*arguments, **more)
        self.submit()
        found = self.finish(*lanes)
        assert found.is_complete, found.job.cause
        return self.records

    def failure(self, *arguments, **more):
        """Returns why a new fetch fails."""
        self.target(*arguments, **more)
        self.submit()
        found = self.finish()
        assert found.job.state == "dead"
        return found.job.cause

    @property
    def state(self):
        with suppress(NotFound):
            return fetches.get_fetch(self.store.backend, self.store.job(self.id).seq)

    @property
    def records(self):
        found, after, root = [], "", self.state.job.seq
        while after is not None:
            some = fetches.read_records(self.store.backend, root, after)
            found, after = found + list(map(json.loads, some.lines.splitlines())), some.after
        return found

    @property
    def paths(self):
        return [call.path for call in self.api.calls]


@pytest.fixture
def engine_class():
    return Fetching
