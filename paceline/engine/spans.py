"""Continues a job's trace: a span for its wait, and one that is current during its call."""

import time

from paceline.base import tracing
from paceline.calls.action import Call, Caller
from paceline.jobs.claims import Claim, Result
from paceline.replies import Outcome


def with_spans(make_call: Caller) -> Caller:
    def call_in_trace(call: Call) -> Result:
        traced = [job for job in call.claim.members or (call.claim,) if job.trace]
        if tracing.is_recording():
            return _recorded(make_call, call, traced)
        if not traced:
            return make_call(call)
        with tracing.carrying(traced[0].trace):
            return make_call(call)

    return call_in_trace


def _recorded(make_call: Caller, call: Call, traced: list[Claim]) -> Result:
    """A batch's call belongs to its first job's trace, and has links to those of the others."""
    claim, now = call.claim, time.time()
    for job in traced:
        start = now - job.waited_s
        tracing.past_span(f"wait {job.target}", _attributes(job), job.trace, start, now)
    parent, *links = dict.fromkeys(job.trace for job in traced) or [""]
    attributes = _attributes(claim)
    if claim.members:
        attributes["messaging.batch.message_count"] = len(claim.members)
    with tracing.span(f"call {claim.target}", "CONSUMER", attributes, parent, links) as span:
        result = make_call(call)
        outcome = result.reply.outcome
        span.set_attribute("paceline.outcome", outcome.value)
        if result.status:
            span.set_attribute("http.response.status_code", result.status)
        if outcome not in (Outcome.SUCCESS, Outcome.THROTTLED):
            tracing.fail(span, str(result.status or outcome.value))
        return result


def _attributes(claim: Claim) -> dict[str, str | int]:
    attributes = tracing.job_attributes(claim.target, claim.id, claim.key)
    return attributes | {"paceline.attempt": claim.attempt}
