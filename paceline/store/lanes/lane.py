"""A lane's row as an object: its limits, its pacing state and its recent activity."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any, Final

import msgspec
from sqlalchemy import Row

from paceline.jobs.status import ACTIVITY_SPAN_S, ACTIVITY_STEP_S, Activity
from paceline.jobs.submission import split_lane
from paceline.pacing import Blame, Observation, Pace, Policy, Verdict
from paceline.replies import Outcome
from paceline.store.bulk import BulkUpdate
from paceline.store.lanes.live_line import LiveLine
from paceline.store.lanes.override import Override
from paceline.store.schema.jobs import lanes
from paceline.store.transaction import Transaction

_SAVE: Final = BulkUpdate(
    lanes, ("held", "failing_at", "policy", "pace", "activity", "live", "live_at", "name")
)
_LONG_THROTTLE_S: Final = 15


class Step(Activity):
    first_at: float = 0.0
    """When its first call was answered, or 0 if that is not known."""


_decode_pace = msgspec.json.Decoder(Pace).decode
_decode_activity = msgspec.json.Decoder(list[Step]).decode
_decode_live = msgspec.json.Decoder(LiveLine).decode
_decode_policy = lru_cache(msgspec.json.Decoder(Policy).decode)


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def is_rejection(seen: Observation, verdict: Verdict) -> bool:
    limited = verdict.blame is Blame.LANE and seen.reply.overloaded
    return seen.reply.outcome is Outcome.THROTTLED or limited


class Lane:
    def __init__(self, row: Row[*tuple[Any, ...]], policy: Policy | None = None) -> None:
        self.name: str = row.name
        self.quota, self.key = split_lane(row.name)
        self.paused: bool = row.paused
        self.pace = _decode_pace(row.pace or "{}")
        self.activity = _decode_activity(row.activity or "[]")
        self.configured = policy or _decode_policy(row.policy or "{}")
        self.policy = Override.decode(row.limits).apply(self.configured)
        self.limits_overridden = row.limits is not None
        self.live = _decode_live(row.live) if row.live else None
        self.live_at: float | None = row.live_at

    def describe(self, now: float) -> str:
        """What is believed about the limit, telling an operator's limits from configured ones."""
        by_operator = {
            f"{limit}, configured": f"{limit}, set by an operator"
            for limit in self.policy.limits
            if self.limits_overridden and limit not in self.configured.limits
        }
        beliefs = self.pace.describe(self.policy, now).split("; ")
        return "; ".join(by_operator.get(belief, belief) for belief in beliefs)

    def step(self, now: float) -> Step:
        """The step of activity in which a call that is answered now counts."""
        step = int(now) // ACTIVITY_STEP_S * ACTIVITY_STEP_S
        if not self.activity or self.activity[-1].at < step:
            recent = [past for past in self.activity if past.at > step - ACTIVITY_SPAN_S]
            self.activity = [*recent, Step(step, first_at=round(now, 2))]
        return self.activity[-1]

    @property
    def failing_at(self) -> float | None:
        """From when it counts as failing: at once for failures, and after a while for throttles."""
        refused = list(takewhile(lambda step: not step.accepted, reversed(self.activity)))
        if refused and refused[0].failed:
            return refused[0].at
        return refused[-1].at + _LONG_THROTTLE_S if len(refused) > 1 else None

    def note(self, seen: Observation, verdict: Verdict, now: float) -> None:
        step = self.step(now)
        if seen.reply.outcome is Outcome.SUCCESS:
            step.accepted += 1
        elif is_rejection(seen, verdict):
            step.rejected += 1
        else:
            step.failed += 1


def save_lanes(tx: Transaction, some: Iterable[Lane]) -> None:
    rows = []
    for lane in some:
        state = map(as_json, (lane.configured, lane.pace, lane.activity))
        live = lane.live and as_json(lane.live), lane.live_at
        rows.append((lane.pace.hold is not None, lane.failing_at, *state, *live, lane.name))
    _SAVE(tx, rows)
