"""Turns finished jobs into jobs for their `on_success` and `on_failure` targets.

The finishing transaction only leaves a flag, so it never has to lock a second lane.
"""

from collections import defaultdict
from typing import Final

from sqlalchemy import bindparam, func, select, text, update

from paceline.jobs.callbacks import callback_for
from paceline.jobs.rules import JobRules
from paceline.jobs.submission import NewJob
from paceline.store.bulk import within_budget
from paceline.store.fetches.settling import settle_pages
from paceline.store.jobs import views
from paceline.store.jobs.insert import record
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.schema.jobs import OWES_CALLBACK, calls, jobs, queues
from paceline.store.scope import Scope
from paceline.store.transaction import Transaction

_BATCH: Final = 200
_TRACES: Final = select(jobs.c.seq, jobs.c.trace).where(
    jobs.c.seq.in_(bindparam("seqs", expanding=True))
)


def create_callbacks(tx: Transaction, rules: JobRules, scope: Scope) -> int:
    """Records a batch of the callbacks that are owed, each in its job's run. Returns how many."""
    # `+ 0` keeps SQLite from reading every job of a run, instead of the few that owe one.
    in_scope = (jobs.c.queue_id + 0).in_(select(queues.c.id).where(scope.condition()))
    owing = UnitOfWork(tx).lock_jobs(text(OWES_CALLBACK), in_scope, limit=_BATCH)
    pages, postponed = settle_pages(tx, owing, rules.targets)
    seqs = _that_fit_in_memory(tx, [job.seq for job in owing if job.seq not in pages | postponed])
    by_run: defaultdict[str, list[NewJob]] = defaultdict(list)
    traces = dict(tx.execute(_TRACES, {"seqs": seqs}).all()) if seqs else {}
    for job in views.jobs_by_seq(tx, seqs, whole=True):
        if callback := callback_for(job, rules.targets):
            callback.trace = traces[job.seq] or ""
            by_run[job.run or ""].append(callback)
    for run, batch in by_run.items():
        record(tx, batch, run, private=scope.run is not None)
    seqs += pages - postponed
    tx.execute(update(jobs).where(jobs.c.seq.in_(seqs)).values(callback_due=False))
    return len(seqs)


def _that_fit_in_memory(tx: Transaction, seqs: list[int]) -> list[int]:
    """The first of these jobs, as many as fit in memory with their payloads and replies."""
    reply = select(func.length(calls.c.body)).where(
        calls.c.job == jobs.c.seq, calls.c.number == jobs.c.calls
    )
    query = select(func.length(jobs.c.payload), reply.scalar_subquery()).where(jobs.c.seq.in_(seqs))
    rows = tx.execute(query.order_by(jobs.c.seq))
    return seqs[: within_budget([sum(filter(None, sizes)) for sizes in rows])]
