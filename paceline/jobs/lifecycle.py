"""The job state machine: every change to a job, as a pure function.

Those that change its state are the arrows of the diagram in docs/architecture.md.
"""

from random import Random
from string import punctuation
from typing import Final
from urllib.parse import quote

from msgspec.json import Decoder, encode
from msgspec.structs import replace

from paceline.base.timings import LEASE_S
from paceline.jobs.claims import Report, Result
from paceline.jobs.state import READY, JobState, Retries, State
from paceline.jobs.steps import Step, read_step
from paceline.pacing import Blame, Observation, Permit, Strikes, Verdict
from paceline.pacing.blame import failure_kind
from paceline.replies.reply import Outcome, Reply

MAX_BACKOFF_S: Final = 600.0
MAX_EXPIRIES: Final = 10
"""A job that is in flight for this many crashes is taken to be their cause."""

VERDICT_S: Final = 5.0
"""How long a job that lost its only attempt waits, in case that was the start of an outage."""

UNCERTAIN: Final = "may have run; held for you to decide"
NEVER_FITS: Final = "its cost can never fit the limit"
DEADLINE_PASSED: Final = "deadline passed"

_POLL_AGAIN_S: Final = 1.0
_FROM_A_GATEWAY: Final = (502, 504, 520, 524)
"""The request may have been passed on, and the API's own answer did not come back."""

_decode_strikes = Decoder(Strikes).decode


def backoff_s(failures: int, rng: Random) -> float:
    return min(MAX_BACKOFF_S, 2.0 ** min(failures - 1, 20)) * rng.uniform(0.5, 1.0)


def start(job: JobState, token: str, runner: str, now: float, batch: str | None = None) -> JobState:
    return replace(
        job,
        state=State.RUNNING,
        wake_at=None,
        token=token,
        lease_until=now + LEASE_S,
        runner=runner,
        batch=batch,
    )


def settle(
    job: JobState, result: Result, verdict: Verdict, retries: Retries, now: float, rng: Random
) -> JobState:
    """Ends a call. `verdict` says whether a failure was the job's fault or its lane's."""
    reply = result.reply
    outcome, own_fault = reply.outcome, verdict.blame is Blame.JOB
    free = verdict.blame is Blame.LANE or result.blameless
    throttled = outcome is Outcome.THROTTLED and not reply.blocked
    job = replace(
        job,
        token=None,
        calls=job.calls + 1,
        attempts=job.attempts + (not (throttled or free)),
        status=result.status,
        cause=reply.cause or None,
        strikes=encode(verdict.strikes).decode() if verdict.strikes else job.strikes,
        blamed=failure_kind(reply) if own_fault else _still_blamed(job, reply),
    )
    if outcome is Outcome.FAIL and result.status == 409 and job.uncertain:
        outcome = Outcome.RETRY  # The repeat has probably met its original, which is still running.
    job = _doubt(job) if result.outcome_lost else job
    silent = result.status in _FROM_A_GATEWAY or (result.outcome_lost and result.status is None)
    silent_again = silent and job.unanswered
    job = _await_answer(job, retries) if silent else job
    if outcome is Outcome.SUCCESS:
        return _finish(job, State.SUCCEEDED, now, None)
    if _needs_decision(result, retries):
        return _finish(job, State.DEAD, now, UNCERTAIN, job.cause)
    if throttled and not own_fault:
        own_wait_s = verdict.suspected and reply.retry_after_s
        return _wait(job, now + own_wait_s if own_wait_s else READY, now)
    if throttled:
        return _back_off(job, backoff_s(verdict.repeats, rng), reply, verdict.repeats > 1, now)
    job = replace(job, faults=job.faults + (not result.blameless))
    if free:
        # A job that keeps failing goes to the back, where it cannot stand for the whole line.
        # One that is under suspicion stays, to be tried again while there are others to compare.
        suspect = verdict.suspected or "account" in (verdict.strikes or {})
        rotate = job.faults > 2 and not (result.blameless or suspect)
        if rotate:
            # It uses no attempts, so it would bar for ever a newer value that the API could take.
            job = replace(job, queued_at=now, unanswered=job.unanswered and not silent_again)
        return _wait(job, READY, now)
    if outcome is Outcome.FAIL or reply.blocked:
        return _finish(job, State.DEAD, now, job.cause, _redirection(result))
    if job.attempts >= retries.attempts:
        unproven = retries.attempts == 1 and not own_fault
        return _wait(job, now + VERDICT_S, now) if unproven else _give_up(job, now)
    gap_s = backoff_s(job.attempts, rng) if retries.gap_s is None else retries.gap_s
    return _back_off(job, gap_s, reply, own_fault, now)


def carry_on(
    job: JobState, result: Result, fresh_key: str, now: float, leaves: int | None = None
) -> JobState:
    """Ends a poll, or a call whose reply continues the job. Neither can fail its request.

    `leaves` is the id of its queue, if its next step is in another lane.
    """
    step, sequel, number = read_step(job.step), result.sequel, job.calls + 1
    attempts = job.attempts + (step.poll is None)
    job = replace(job, token=None, calls=number, attempts=attempts, status=result.status)
    if sequel is None:  # The poll was never made, or was given up.
        return _wait(job, now + _POLL_AGAIN_S, now)
    job = replace(job, cause=None, strikes=None, blamed=None, faults=0)
    if job.gives_way:
        job = replace(job, cancelling=False)
    if sequel.poll:
        # An operation that has ended is a better reply than its 202, should its result be refused.
        ended = step.poll and step.poll.kind != sequel.poll.kind
        stands = number if ended else step.accepted_by or number
        then = step.then if sequel.then is None else sequel.then
        step = replace(step, poll=sequel.poll, accepted_by=stands, then=then)
        wake_at = now + sequel.wait_s if sequel.wait_s else READY
        return _wait(replace(job, step=step.stored()), wake_at, now)
    if sequel.failure and sequel.stranded:
        stays = replace(step, then=sequel.then) if step.poll else step
        job = replace(job if step.poll else _doubt(job), step=stays.stored())
        return strand(job, sequel.failure, now)
    job = _stop_polling(job)
    if sequel.failure:
        return _finish(job, State.DEAD, now, sequel.failure)
    job = replace(job, accepted=job.accepted or sequel.unconfirmed is not None)
    if (handover := sequel.handover) is None:
        return _finish(job, State.SUCCEEDED, now, None, sequel.unconfirmed)
    step = Step(
        handover.target,
        handover.cost,
        after=number,
        root=step.root,
        rekeyed=step.rekeyed or handover.rekeys,
        home=step.home or leaves,
    )
    return _wait(
        replace(job, step=step.stored(), idempotency_key=fresh_key, attempts=0), READY, now
    )


def start_over(job: JobState, result: Result, now: float) -> JobState:
    """Ends the call of a batch that is halved. Its failures may all have been another job's."""
    job = replace(job, token=None, calls=job.calls + 1, status=result.status)
    job = replace(_doubt(job) if result.outcome_lost else job, cause=result.reply.cause)
    return _wait(replace(job, attempts=0, faults=0, strikes=None, blamed=None), READY, now)


def await_pages(job: JobState, seq: int) -> JobState:
    """Takes a fetch's root out of the line, while its pages are fetched."""
    return replace(job, wake_at=None, step=Step(root=seq).stored())


def end_pages(job: JobState, now: float, failure: str | None, detail: str) -> JobState:
    """Ends a fetch's root, since all of its pages have succeeded or one has not."""
    return _finish(job, State.DEAD if failure else State.SUCCEEDED, now, failure, detail)


def observation(
    job: JobState, target: str, permit: Permit, report: Report, retries: Retries, now: float
) -> Observation:
    """Describes a call for its lane, which learns from it and gives the verdict for `settle`."""
    result = report.result
    return Observation(
        permit,
        result.reply,
        report.sent_at,
        min(report.answered_at, now),
        result.answered,
        report.job,
        job.faults,
        _decode_strikes(job.strikes) if job.strikes else {},
        target,
        result.status,
        _needs_decision(result, retries),
    )


def expire_lease(job: JobState, retries: Retries, now: float, rng: Random) -> JobState:
    """Puts back in line a job whose runner went silent.

    Its token stays, so that a late report can still spare it a repeat.
    """
    cause = "the process that ran it stopped"
    if job.polling and job.expiries + 1 < MAX_EXPIRIES:  # A lost poll has changed nothing.
        return _wait(replace(job, calls=job.calls + 1, expiries=job.expiries + 1), READY, now)
    job = _doubt(replace(job, calls=job.calls + 1, expiries=job.expiries + 1))
    job = _await_answer(job, retries)
    job = replace(job, cause=cause, status=None)  # An earlier 429 would suggest that it never ran.
    if not retries.repeat_uncertain:
        return _finish(job, State.DEAD, now, UNCERTAIN, cause)
    if job.expiries >= MAX_EXPIRIES:
        return _finish(job, State.DEAD, now, cause, f"{job.expiries} times")
    # Jitter parts a job that causes crashes from those that were merely beside it.
    return _wait(job, READY if job.expiries < 3 else now + backoff_s(job.expiries, rng), now)


def undo_expiry(job: JobState) -> JobState:
    """Takes back an expiry whose runner was heard from before any other call began."""
    return replace(_trust(job), calls=job.calls - 1, expiries=job.expiries - 1, cause=None)


def restore_lease(job: JobState, now: float) -> JobState:
    """Restores a lease that expired while its runner was still calling.

    The permit was already counted as spent, so it is not charged again.
    """
    return replace(job, state=State.RUNNING, wake_at=None, lease_until=now + LEASE_S)


def check_startable(
    job: JobState, retries: Retries, now: float, outage_at: float
) -> JobState | None:
    """Returns the dead letter that a waiting job becomes instead of starting, or None."""
    if (job.deadline_at or now) < now:
        return miss_deadline(job, now)
    if job.polling:
        return None
    # Whoever ended its lease may not have known the target, or a `send`'s settings for it.
    if job.token and not retries.repeat_uncertain:
        return discard(job, UNCERTAIN, job.cause, now)
    if job.attempts >= retries.attempts and outage_at < now - 2 * VERDICT_S:
        return _give_up(job, now)
    return None


def refund_attempt(job: JobState, retries: Retries) -> JobState:
    """Gives back a last attempt that was lost to an outage."""
    return replace(job, attempts=retries.attempts - 1)


def discard(job: JobState, cause: str, detail: str | None, now: float) -> JobState:
    return _finish(replace(job, token=None), State.DEAD, now, cause, detail)


def strand(job: JobState, cause: str, now: float) -> JobState:
    """Ends a job that cannot go on as it is configured. It keeps its poll, for a replay."""
    return _end(job, State.DEAD, now, cause)


def miss_deadline(job: JobState, now: float) -> JobState:
    still = "being polled" if job.polling else "waiting for its turn"
    detail = f"last reply: {job.cause}" if job.cause else f"it was still {still}"
    return discard(job, DEADLINE_PASSED, detail, now)


def cancel(job: JobState, now: float, cause: str | None = None) -> JobState:
    """A call in flight is told to stop, and counts if it succeeds anyway."""
    if job.state == State.RUNNING:
        return replace(job, cancelling=True, gives_way=False)
    return _finish(replace(job, token=None), State.CANCELLED, now, cause)


def give_way(job: JobState, now: float, cause: str) -> JobState:
    """Cancels a job for a later version of it, unless it is under way.

    One that goes on ends as cancelled if it fails, since it can never be replayed. With its first
    call in flight, it goes on only if the answer is lost, or leads to a poll or a step. A fetch's
    pages are not worth finishing.
    """
    if State(job.state).finished or job.awaits_pages or not replace(job, token=None).under_way:
        job = cancel(job, now, cause)
    return job if job.state == State.CANCELLED else replace(job, gives_way=True)


def replay(
    job: JobState, fresh_key: str, ordered: bool, now: float, run_at: float | None = None
) -> JobState:
    """`run_at` is its start time, if that has yet to come."""
    job = _trust(job) if job.polling else job  # Its polls will tell how its work has ended.
    # An API that stored a refusal under the old key would only repeat it. Where the job
    # may have taken effect, the old key is what prevents a second effect.
    return JobState(
        State.WAITING,
        job.idempotency_key if job.uncertain else fresh_key,
        queued_at=run_at or now,
        wake_at=None if ordered else run_at or READY,
        order_blocked=ordered,
        calls=job.calls,
        uncertain=job.uncertain,
        callback_due=None if job.callback_due is None else True,
        step=job.step,
        accepted=job.accepted,
        batch=job.batch if job.uncertain else None,
    )


def unblock(job: JobState, run_at: float | None) -> JobState:
    """Lets a job start, since the one before it in its order group has finished."""
    return replace(job, order_blocked=False, wake_at=run_at or READY)


def block(job: JobState) -> JobState:
    """An earlier job with its order key is back in line, so it waits for that one again."""
    return replace(job, order_blocked=True, wake_at=None)


def undo_cancel(job: JobState) -> JobState:
    """A running job that was told to stop is wanted after all."""
    return replace(job, cancelling=False, gives_way=False)


def confirm(job: JobState, now: float) -> JobState:
    """A held job's last call turns out to have succeeded, so its `on_success` is owed."""
    owed = None if job.callback_due is None else True
    job = replace(_trust(job), callback_due=owed)
    return replace(job, state=State.SUCCEEDED, cause=None, detail=None, finished_at=now)


def change_payload(job: JobState, fresh_key: str) -> JobState:
    """A waiting job keeps its place and its deadline, and starts over in everything else."""
    fresh = replay(job, fresh_key, job.order_blocked, job.queued_at)
    return replace(fresh, idempotency_key=fresh_key, deadline_at=job.deadline_at)


def mark_uncertain(job: JobState, now: float, *, held: bool, why: str) -> JobState:
    """Marks a job that may have taken effect through a call of which it has no record."""
    job = replace(job, uncertain=True, doubted_call=None)
    return discard(job, UNCERTAIN, why, now) if held else job


def _await_answer(job: JobState, retries: Retries) -> JobState:
    """Its last call went unanswered, so it is repeated even if a later version waits."""
    if not retries.recovers_answer:
        return job
    return replace(job, unanswered=True, cancelling=job.cancelling and not job.gives_way)


def _doubt(job: JobState) -> JobState:
    """Notes that its last call's outcome is lost."""
    return job if job.uncertain else replace(job, uncertain=True, doubted_call=job.calls)


def _trust(job: JobState) -> JobState:
    """Its last call's outcome is known after all. Any earlier doubt stays."""
    only_doubt = job.doubted_call == job.calls
    return replace(job, uncertain=False, doubted_call=None) if only_doubt else job


def _give_up(job: JobState, now: float) -> JobState:
    tried = "1 attempt" if job.attempts == 1 else f"{job.attempts} attempts"
    return _finish(job, State.DEAD, now, job.cause, f"gave up after {tried}")


def _redirection(result: Result) -> str | None:
    """Where a redirect led. It is no part of the cause, by which failures are grouped."""
    location = result.headers.get("location") if 300 <= (result.status or 0) < 400 else None
    return location and f"it leads to {quote(location[:500], safe=punctuation)}"


def _still_blamed(job: JobState, reply: Reply) -> str | None:
    """A job that fails in another way is no longer waiting for a limit of its own."""
    return None if job.blamed == "throttle" and failure_kind(reply) == "fault" else job.blamed


def _needs_decision(result: Result, retries: Retries) -> bool:
    """Whether a call may have taken effect, and only a person may have it repeated."""
    # A final reply, such as a redirect to a POST, would only come again.
    final = result.reply.outcome is Outcome.FAIL and not result.reply.blocked
    return result.outcome_lost and (final or not retries.repeat_uncertain)


def _back_off(job: JobState, gap_s: float, reply: Reply, to_back: bool, now: float) -> JobState:
    """A job that is known to be at fault gives up its place, so that its retries delay no other."""
    wake_at = now + max(gap_s, reply.retry_after_s or 0)
    return _wait(replace(job, queued_at=wake_at) if to_back else job, wake_at, now)


def _stop_polling(job: JobState) -> JobState:
    step = replace(read_step(job.step), poll=None, accepted_by=None, then=None)
    return replace(job, step=step.stored())


def _wait(job: JobState, wake_at: float, now: float) -> JobState:
    if job.cancelling:
        return _finish(job, State.CANCELLED, now, None)
    return replace(job, state=State.WAITING, wake_at=wake_at, lease_until=None)


def _finish(
    job: JobState, state: State, now: float, cause: str | None, detail: str | None = None
) -> JobState:
    if state is State.DEAD and job.polling and not read_step(job.step).then:
        # The API has the work, so whatever ends the polls is no failure of the job.
        job = replace(_stop_polling(job), accepted=True)
        state, cause, detail = State.SUCCEEDED, None, f"polling ended: {cause}"
    return _end(job, state, now, cause, detail)


def _end(
    job: JobState, state: State, now: float, cause: str | None, detail: str | None = None
) -> JobState:
    if state is State.DEAD and (job.cancelling or job.gives_way):
        state = State.CANCELLED
    if state is State.CANCELLED and job.polling:  # The API goes on with the work.
        job = _doubt(job)
    return replace(
        job,
        state=state,
        wake_at=None,
        order_blocked=False,
        token=None,
        lease_until=None,
        cause=cause,
        detail=detail,
        gives_way=False,
        finished_at=now,
    )
