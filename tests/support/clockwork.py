import math
import tomllib
from datetime import UTC, datetime

from paceline.client.schedules import Schedules
from paceline.config.file import parse_config
from paceline.engine.schedules import Ticker
from paceline.schedules.owners import FILE
from paceline.store.schedules import definitions
from paceline.store.schedules.firing import Firer
from tests.support.store import Store

START = datetime(2027, 1, 15, 8, tzinfo=UTC).timestamp()


class Clockwork(Store):
    """The real store and firing loop on a clock that the test moves, with the test as runner."""

    def __init__(self, url):
        super().__init__(url, fake_clock=True)
        self.now = START + 0.1
        self.started = []
        self._in_flight = []
        self.takes_s = 0.05
        self.respond = lambda claim: 200

    def deploy(self, tables, target=""):
        self.configure(f"attempts = 1\n{target}", tables)
        self.db.write(definitions.sync, FILE, list(self.config.schedules.values()))
        self.schedules = Schedules(self.backend)
        self._firer = Firer(self.config)
        self._ticker = Ticker(self.db, lambda: self.config, early=True)

    def parse(self, tables):
        text = f'[targets.api]\nurl = "http://127.0.0.1/"\n{tables}'
        return list(parse_config(tomllib.loads(text)).schedules.values())

    def tick(self):
        """Returns the seconds until the dispatcher would next be needed."""
        ticker = self._ticker
        for _ in range(100):
            if not ticker.settle():
                ticker()
                wake_at = self.db.read(self._firer.next_due).wake_at or math.inf
                if wake_at > self.now:
                    return wake_at - self.now
        raise AssertionError("the schedules never come to rest")

    def run_for(self, seconds):
        until = self.now + seconds
        while True:
            for ends_at, claim in list(self._in_flight):
                if ends_at <= self.now:
                    self._in_flight.remove((ends_at, claim))
                    self.exchange(reports=[self.report(claim, self.respond(claim))])
            wait_s = self.tick()
            grant = self.exchange(slots=1000)
            self.started += [(claim, self.now - START) for claim in grant.claims]
            self._in_flight += [(self.now + self.takes_s, claim) for claim in grant.claims]
            if self.now >= until:
                return
            times = [until, *(ends_at for ends_at, _ in self._in_flight)]
            times.append(self.now + wait_s)
            if grant.wait_s is not None:
                times.append(self.now + grant.wait_s)
            self.now = max(min(times), self.now + 0.001)

    def history(self, name="job"):
        return self.schedules.history(name, 1000)[::-1]

    def story(self, name="job"):
        """Each firing's due second and state."""
        return [(round(run.due - START), run.state.value) for run in self.history(name)]

    @property
    def dues(self):
        return [round(datetime.fromisoformat(c.due).timestamp() - START) for c, _ in self.started]

    @property
    def names(self):
        return [claim.id.partition("@")[0] for claim, _ in self.started]
