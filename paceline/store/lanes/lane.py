"""A lane's row as an object: its pacing state, and the permits that it gives out."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

import msgspec
from msgspec import Struct
from sqlalchemy import Row, bindparam, update

from paceline.config.file import QuotaPolicy
from paceline.jobs.claims import Report
from paceline.jobs.submission import split_lane
from paceline.pacing import Blame, Cost, Forecast, Observation, Pace, Permit, Policy, Verdict
from paceline.replies import Outcome
from paceline.store.database import Transaction
from paceline.store.lanes import overall
from paceline.store.lanes.override import Override
from paceline.store.schema.jobs import lanes

ACTIVITY_STEP_S: Final = 5
ACTIVITY_SPAN_S: Final = 300

_SAVE_LANE: Final = update(lanes).where(lanes.c.name == bindparam("lane"))


class Activity(Struct, array_like=True):
    """The calls answered in one step of time."""

    at: int
    accepted: int = 0
    rejected: int = 0
    failed: int = 0


_decode_pace = msgspec.json.Decoder(Pace).decode
_decode_activity = msgspec.json.Decoder(list[Activity]).decode
_decode_policy = lru_cache(msgspec.json.Decoder(Policy).decode)
decode_permit = msgspec.json.Decoder(Permit).decode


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

    def describe(self, now: float) -> str:
        """What is believed about the limit, telling an operator's limits from configured ones."""
        by_operator = {
            f"{limit}, configured": f"{limit}, set by an operator"
            for limit in self.policy.limits
            if self.limits_overridden and limit not in self.configured.limits
        }
        beliefs = self.pace.describe(self.policy, now).split("; ")
        return "; ".join(by_operator.get(belief, belief) for belief in beliefs)

    def save(self, tx: Transaction) -> None:
        values = {
            "lane": self.name,
            "held": self.pace.hold is not None,
            "policy": as_json(self.configured),
            "pace": as_json(self.pace),
            "activity": as_json(self.activity),
        }
        tx.execute(_SAVE_LANE, values)

    def note(self, seen: Observation, verdict: Verdict, now: float) -> None:
        step = int(now) // ACTIVITY_STEP_S * ACTIVITY_STEP_S
        if not self.activity or self.activity[-1].at < step:
            recent = [past for past in self.activity if past.at > step - ACTIVITY_SPAN_S]
            self.activity = [*recent, Activity(step)]
        if seen.reply.outcome is Outcome.SUCCESS:
            self.activity[-1].accepted += 1
        elif is_rejection(seen, verdict):
            self.activity[-1].rejected += 1
        else:
            self.activity[-1].failed += 1


class Permits:
    """A locked lane's limits together with its quota's overall ones. A call needs both."""

    def __init__(
        self, tx: Transaction, row: Row[*tuple[Any, ...]], policies: QuotaPolicy | None
    ) -> None:
        self._tx = tx
        self.lane = Lane(row, policies.per_key if policies else None)
        self.lane.pace.ledger.open_windows(self.lane.policy)
        self._overall_policy = (policies and policies.overall) or Policy()
        self._overall = overall.lock(tx, self.lane.quota, self._overall_policy)

    def room(self, in_flight: int) -> int:
        room = self.lane.pace.room(self.lane.policy, in_flight, self._tx.now)
        if self._overall is None:
            return room
        return min(room, self._overall.room(self._overall_policy, 0, self._tx.now))

    def forecast(self, costs: Sequence[Cost], in_flight: int) -> Forecast:
        own = self.lane.pace.forecast(self.lane.policy, costs, in_flight, self._tx.now)
        if self._overall is None:
            return own
        overall = self._overall.forecast(self._overall_policy, costs, 0, self._tx.now)
        if own.count == overall.count and overall.impossible:
            return overall
        return overall if overall.count < own.count else own

    def spend(self, costs: Sequence[Cost], in_flight: int) -> list[Permit]:
        wary = self._overall is None or self._overall.wary
        permits = self.lane.pace.spend(self.lane.policy, costs, in_flight, self._tx.now, wary)
        if self._overall is not None:
            self._overall.book(self._overall_policy, permits)
        return permits

    def observe(self, seen: Observation) -> Verdict:
        if self._overall is not None:
            self._overall.observe(self._overall_policy, seen)
        verdict = self.lane.pace.observe(self.lane.policy, seen)
        self.lane.note(seen, verdict, self._tx.now)
        return verdict

    def heed(self, report: Report) -> None:
        """A refusal that is too late to learn from still says how long the lane has to wait."""
        reply, pace = report.result.reply, self.lane.pace
        if reply.retry_after_s and reply.outcome is not Outcome.SUCCESS:
            until = min(report.answered_at, self._tx.now) + reply.retry_after_s
            pace.paused_until = max(pace.paused_until, until)

    def abandon(self, permit: Permit) -> None:
        self.lane.pace.abandon(self.lane.policy, permit, self._tx.now)
        if self._overall is not None:
            self._overall.abandon(self._overall_policy, permit, self._tx.now)

    def refund(self, permit: Permit) -> None:
        self.lane.pace.refund(self.lane.policy, permit)
        if self._overall is not None:
            self._overall.refund(self._overall_policy, permit)

    def save(self) -> None:
        self.lane.save(self._tx)
        if self._overall is not None:
            overall.save(self._tx, self.lane.quota, self._overall)
