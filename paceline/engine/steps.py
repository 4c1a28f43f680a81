"""Hands a job to its next step once a call has succeeded, whatever the kind of target."""

from collections.abc import Mapping

from msgspec import Raw
from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.calls.action import Call, Caller
from paceline.calls.http.action import HttpAction
from paceline.config.targets import Target
from paceline.engine.spans import with_spans
from paceline.jobs import payloads
from paceline.jobs.claims import Claim, Result
from paceline.jobs.steps import NOT_CONFIGURED, Handover, Sequel, step_payload
from paceline.jobs.submission import NewJob, Submission, check_name, prepare
from paceline.replies import Outcome


def caller_of(target: Target, targets: Mapping[str, Target]) -> Caller:
    return with_steps(with_spans(target.action.caller()), target, targets)


def with_steps(call_once: Caller, target: Target, targets: Mapping[str, Target]) -> Caller:
    """Has the results of a target's caller name the job's next step, if it has one."""
    if not target.steps:
        return call_once

    def call_and_hand_over(call: Call) -> Result:
        result, claim = call_once(call), call.claim
        if not result.items:
            return hand_over(claim, result)
        return replace(result, items=tuple(map(hand_over, claim.members or (claim,), result.items)))

    def hand_over(claim: Claim, result: Result) -> Result:
        sequel = result.sequel or Sequel()
        if result.reply.outcome is not Outcome.SUCCESS and not sequel.keeps_reply:
            return result
        name = _next_step(target, sequel.then)
        sequel = replace(sequel, then=name)
        if name and not (sequel.poll or sequel.failure):
            sequel = begin_step(name, claim, result, sequel)
        return replace(result, sequel=sequel)

    def begin_step(name: str, claim: Claim, result: Result, sequel: Sequel) -> Sequel:
        if name not in targets:
            return Sequel.cannot_hand_over(name, NOT_CONFIGURED)
        if sequel.unconfirmed and sequel.keeps_reply and _polls(target):
            why = f"a later step needs the work to end, but {sequel.unconfirmed}"
            return Sequel(then=name, failure=why, stranded=True)
        if result.truncated and not isinstance(targets[name].action, HttpAction):
            return Sequel.cannot_hand_over(name, "would get a response that was cut off")
        if handover := _handover(claim, result, targets[name]):
            return replace(sequel, handover=handover)
        return Sequel.cannot_hand_over(name, f"has no {targets[name].key}")

    return call_and_hand_over


def _next_step(target: Target, chosen: str | None) -> str:
    """A job that is polled chose its step at the 202. An only step may have been renamed since."""
    is_only = bool(chosen) and target.steps == (target.then,)
    return (target.then or "") if chosen is None or is_only else chosen


def _polls(target: Target) -> bool:
    return isinstance(target.action, HttpAction) and target.action.poll is not False


def _handover(claim: Claim, result: Result, target: Target) -> Handover | None:
    """The job keeps its key, unless the next step's target takes one from a field."""
    payload = step_payload(claim.input, result.body)
    job = Submission(target.name, Raw(payload), claim.id, claim.key)
    if target.key:
        try:
            job.key = payloads.text_field(payloads.decode(payload), target.key)
            check_name("key", job.key)
        except InputError:
            return None
    try:
        prepared = prepare(job, replace(target, order_by=None))
    except InputError:  # The step's own call reports this, and a replay then starts at that step.
        prepared = NewJob(job, "", target.quota, job.key)
    return Handover(target.name, prepared.lane, prepared.cost, rekeys=bool(target.key))
