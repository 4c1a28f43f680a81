"""Hands a job to its next step once a call has succeeded, whatever the kind of target."""

from collections.abc import Mapping

from msgspec import Raw
from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.calls.action import Call, Caller
from paceline.config.targets import Target
from paceline.engine.spans import with_spans
from paceline.jobs import payloads
from paceline.jobs.claims import Claim, Result
from paceline.jobs.steps import Handover, Sequel, step_payload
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
        name = target.then if sequel.then is None else sequel.then
        sequel = replace(sequel, then=name or "")
        if name and name not in targets:
            sequel = Sequel(failure=f"its next step, {name}, is unknown here")
        elif name and not (sequel.poll or sequel.failure):
            handover = _handover(claim, result, targets[name])
            failure = None if handover else f"its next step, {name}, has no {targets[name].key}"
            sequel = replace(sequel, handover=handover, failure=failure)
        return replace(result, sequel=sequel)

    return call_and_hand_over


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
    return Handover(target.name, prepared.lane, prepared.cost)
