"""Drives jobs with steps and polls."""

from msgspec.json import decode, encode

from paceline.calls.action import Call
from paceline.engine.steps import caller_of
from paceline.jobs.claims import Report
from paceline.operations.jobs import count_jobs


class Engine:
    """The real store and callers against a test's API, one call at a time on a fake clock."""

    def __init__(self, store, api):
        self.store, self.api = store, api

    def configure(self, toml):
        self.store.configure(more=toml.replace("URL", self.api.url))

    def call(self, claim):
        targets, now = self.store.config.targets, self.store.now
        result = caller_of(targets[claim.target], targets)(Call(claim))
        # As it would travel in a message.
        return decode(encode(Report(claim.job, claim.token, result, now, now)), type=Report)

    def turn(self, lane):
        claims = self.store.claim(lane)
        self.store.exchange(lane, reports=list(map(self.call, claims)))
        return claims

    def run(self, *lanes, most_turns=300):
        for _ in range(most_turns):
            if not count_jobs(self.store.backend).unfinished:
                return
            for lane in lanes:
                self.turn(lane)
            self.store.now += 60
        raise AssertionError("jobs are still unfinished")

    @property
    def requests(self):
        return [f"{call.method} {call.path}" for call in self.api.calls]
