import msgspec
import pytest

from paceline.pacing import Blame, Cost, Observation, Pace, Policy, parse_limits
from paceline.replies import read_reply
from paceline.replies.reply import Outcome, Reply

NOW = 1_800_000_000.0


class Lane:
    """A controller with a clock, stepped by hand. Its state goes through JSON at every step."""

    def __init__(self, *limits, **policy):
        self.policy = Policy(parse_limits(limits), **policy)
        self.pace = Pace()
        self.now = NOW
        self.in_flight = 0

    def forecast(self, *costs):
        self.pace = msgspec.json.decode(msgspec.json.encode(self.pace), type=Pace)
        return self.pace.forecast(self.policy, costs or [Cost()], self.in_flight, self.now)

    def wait_s(self, *costs):
        """How long the first job must wait: None if for a reply."""
        forecast = self.forecast(*costs)
        return 0 if forecast.count else forecast.next_at and forecast.next_at - self.now

    def start(self, *costs):
        """Start as many of the jobs as may start now."""
        costs = costs or [Cost()]
        allowed = costs[: self.forecast(*costs).count]
        permits = self.pace.spend(self.policy, allowed, self.in_flight, self.now)
        self.in_flight += len(permits)
        return permits

    def answer(self, permit, status=200, headers=None, body=b"", *, job=None, faults=0):
        """`status` None is a network fault. Returns whether the fault is excused."""
        self.in_flight -= 1
        self.now = max(self.now, permit.at + 0.01)
        reply = Reply(Outcome.RETRY, cause="connection refused")
        if status:
            reply = read_reply(status, headers or {}, body, now=self.now)
        job = permit.serial if job is None else job
        seen = Observation(
            permit, reply, permit.at, self.now, bool(status), job, faults, status=status
        )
        return self.pace.observe(self.policy, seen).blame is Blame.LANE

    def call(self, *reply, cost=None, **about):
        """Wait for a permit, and make one call."""
        cost = cost or Cost()
        self.now += self.wait_s(cost) + 1e-6
        [permit] = self.start(cost)
        return self.answer(permit, *reply, **about)

    def warm_up(self):
        """Finish the ramp, and let any short window pass."""
        for _ in range(4):
            for permit in self.start(*[Cost(0, 0)] * 48):
                self.answer(permit)
        self.now += 120
        return self


@pytest.fixture
def lane():
    return Lane
