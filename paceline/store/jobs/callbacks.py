"""Turns finished jobs into jobs for their `on_success` and `on_failure` targets.

The finishing transaction only leaves a flag, so it never has to lock a second lane.
"""

from collections import defaultdict
from typing import Any, Final

import msgspec
from msgspec import Raw
from sqlalchemy import func, select, text, update

from paceline.base.errors import InputError
from paceline.config.file import Config
from paceline.config.targets import Target
from paceline.jobs import payloads
from paceline.jobs.lifecycle import State
from paceline.jobs.submission import MISFIT, NewJob, Submission, prepare, refused
from paceline.store.bulk import within_budget
from paceline.store.database import Transaction
from paceline.store.jobs import views
from paceline.store.jobs.insert import Inserter, Match
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import OWES_CALLBACK, calls, jobs, queues
from paceline.store.scope import Scope

_BATCH: Final = 200
_LARGE: Final = ("input", "response")
_TOLD: Final = ("id", "target", "key", "state", "status", "attempts", "cause", *_LARGE)
_outer_level = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


def create_callbacks(tx: Transaction, config: Config, scope: Scope) -> int:
    in_scope = jobs.c.queue_id.in_(select(queues.c.id).where(scope.condition()))
    with UnitOfWork(tx) as changes:
        owing = changes.lock_jobs(text(OWES_CALLBACK), in_scope, limit=_BATCH)
        seqs = _affordable(tx, [job.seq for job in owing])
        by_run: defaultdict[str, list[NewJob]] = defaultdict(list)
        for job in views.jobs_by_seq(tx, seqs):
            if callback := _callback(job, config):
                by_run[job.run or ""].append(callback)
        for run, batch in by_run.items():
            intake = Inserter(changes, batch, run, private=scope.run is not None)
            for callback in batch:
                if intake.match(callback) is Match.NEW:
                    intake.add(callback)
            intake.write()
        tx.execute(update(jobs).where(jobs.c.seq.in_(seqs)).values(callback_due=False))
    return len(seqs)


def _affordable(tx: Transaction, seqs: list[int]) -> list[int]:
    reply = select(func.length(calls.c.body)).where(
        calls.c.job == jobs.c.seq, calls.c.number == jobs.c.calls
    )
    query = select(func.length(jobs.c.payload), reply.scalar_subquery()).where(jobs.c.seq.in_(seqs))
    rows = tx.execute(query.order_by(jobs.c.seq))
    return seqs[: within_budget([sum(filter(None, sizes)) for sizes in rows])]


def _callback(job: views.Job, config: Config) -> NewJob | None:
    source = config.targets[job.target]
    name = {State.SUCCEEDED: source.on_success, State.DEAD: source.on_failure}.get(job.state)
    if name is None:
        return None
    told = {field: getattr(job, field) for field in _TOLD}
    target = config.targets[name]
    submission = Submission(
        name, Raw(b"null"), f"callback-{job.seq}-{job.finished_at}", origin="generated"
    )
    try:
        submission.payload = Raw(payloads.encode(_trimmed(told, _fields_used(target, config))))
        return prepare(submission, target)
    except InputError as error:
        # Kept whole, so that it can be replayed once the template is corrected.
        submission.payload = Raw(payloads.encode(told))
        return refused(submission, MISFIT, str(error))


def _fields_used(target: Target, config: Config) -> set[str] | None:
    """The fields that a target and its own callbacks read from its payload. None means all."""
    if target.action.sends_payload:
        return None
    used = {*target.action.fields, *filter(None, (target.key, target.order_by, target.cost))}
    for name in filter(None, (target.on_success, target.on_failure)):
        later = _fields_used(config.targets[name], config)
        for field in {"input"} if later is None else later:
            head, _, rest = field.partition(".")
            if payloads.loose_name(head) == "input":
                if not rest:
                    return None
                used.add(rest)
    return used


def _trimmed(told: dict[str, Any], used: set[str] | None) -> dict[str, Any]:
    """Cuts `input` and `response` down to the fields that are used."""
    if used is None:
        return told
    levels = max((field.count(".") for field in used), default=0)
    large = {name: _opened(told[name], levels) for name in _LARGE}
    small = {name: value for name, value in told.items() if name not in _LARGE}
    return small | dict(payloads.only_fields(large, sorted(used)))


def _opened(text: Raw, levels: int) -> Any:
    """Decodes only the outer levels of a JSON value, which is quick however large it is."""
    try:
        value = _outer_level(text) if levels else text
    except (msgspec.DecodeError, UnicodeDecodeError):  # Neither an object nor a list.
        return text
    if isinstance(value, dict):
        return {name: _opened(item, levels - 1) for name, item in value.items()}
    return [_opened(item, levels - 1) for item in value] if isinstance(value, list) else value
