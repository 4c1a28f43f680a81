"""Reading jobs: by filter, a page at a time, with their replies and history."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Final

from msgspec import Raw, json
from msgspec.structs import replace
from sqlalchemy import (
    ColumnElement,
    Row,
    Select,
    and_,
    case,
    func,
    literal_column,
    or_,
    select,
    text,
)

from paceline.jobs.batches import read_batch
from paceline.jobs.records import CallRecord, Job, JobFilter
from paceline.jobs.state import READY, State
from paceline.jobs.steps import as_json, read_step
from paceline.jobs.submission import split_lane
from paceline.store.jobs import paging
from paceline.store.jobs.paging import END, newest_in_queues, that_fit
from paceline.store.lanes.names import of_key, queues_of
from paceline.store.schema.causes import DEAD_AND_READ
from paceline.store.schema.jobs import calls, jobs, queues
from paceline.store.transaction import Transaction

LAST_CALL: Final = and_(calls.c.job == jobs.c.seq, calls.c.number == jobs.c.calls)
MESSAGE: Final = case(
    (jobs.c.message_call == jobs.c.calls, jobs.c.message),
    (jobs.c.cause.is_(None), literal_column("''")),
)
"""A job's message. Null until `causes.keep_messages` has stored that of its last call."""

SELECT_JOBS: Final = select(
    *jobs.c["seq", "id", "target", "state", "status", "attempts", "payload", "uncertain", "cause"],
    *jobs.c["detail", "priority", "calls", "created_at", "wake_at", "finished_at", "pruned"],
    *jobs.c["digest", "cancelling", "order_blocked", "deadline_at", "accepted", "step"],
    *jobs.c["batch", "corrected_after", "gives_way"],
    *queues.c["lane", "run"],
    *calls.c["body", "truncated", "headers"],
).select_from(jobs.join(queues, queues.c.id == jobs.c.queue_id).outerjoin(calls, LAST_CALL))


def conditions(wanted: JobFilter, by_cause: bool = False) -> list[ColumnElement[bool]]:
    """Turns a filter into conditions that need no join with the jobs table."""
    found: list[ColumnElement[bool]] = []
    if wanted.ids is not None:
        found.append(jobs.c.id.in_(wanted.ids))
    if wanted.seqs is not None:
        found.append(jobs.c.seq.in_(wanted.seqs))
    if wanted.state is not None:
        # Without statistics, SQLite may prefer the index by state to the one by id.
        state = jobs.c.state + "" if wanted.names_jobs else jobs.c.state
        found.append(state == wanted.state.value)
    if wanted.cause is not None:
        found.append(jobs.c.cause == wanted.cause)
    if wanted.message is not None:
        found.append(MESSAGE.is_not_distinct_from(wanted.message))
    if wanted.as_of is not None:
        found.append(func.coalesce(jobs.c.finished_at, jobs.c.created_at) <= wanted.as_of)
    if in_queues := queue_conditions(wanted):
        # An id or a cause has an index that beats the queue's, which "+ 0" rules out.
        direct = by_cause or wanted.names_jobs or wanted.cause is not None
        queue_id = jobs.c.queue_id + 0 if direct else jobs.c.queue_id
        found.append(queue_id.in_(select(queues.c.id).where(*in_queues).correlate(None)))
    return found


def dead_conditions(wanted: JobFilter) -> list[Any]:
    """The same for dead jobs whose message is stored, in terms that one index answers alone."""
    rest = conditions(replace(wanted, state=None, targets=None, message=None), by_cause=True)
    found = [text(DEAD_AND_READ), *rest]
    if wanted.targets is not None:
        found.append(jobs.c.target.in_(wanted.targets))
    if wanted.message is not None:
        found.append(jobs.c.message == wanted.message)
    return found


def queue_conditions(wanted: JobFilter) -> list[ColumnElement[bool]]:
    found: list[ColumnElement[bool]] = []
    if wanted.targets is not None:
        found.append(queues.c.target.in_(wanted.targets))
    if wanted.lane is not None:
        found.append(queues_of(wanted.lane))
    if wanted.key is not None:
        found.append(of_key(queues.c.lane, wanted.key))
    if wanted.run is not None:
        found.append(queues.c.run == wanted.run)
    return found


def list_jobs(
    tx: Transaction, wanted: JobFilter, limit: int = 100, before: int | None = None
) -> list[Job]:
    """Lists jobs, newest first. Pass the last job's `seq` as `before` for the next page.

    Large payloads and replies shorten a page, so only an empty one marks the end.
    """
    before = END if before is None else before

    def newest(wanted: JobFilter) -> Sequence[int]:
        query = select(jobs.c.seq).where(*conditions(wanted), jobs.c.seq < before)
        return tx.execute(query.order_by(jobs.c.seq.desc()).limit(limit)).scalars().all()

    if wanted.names_jobs:
        seqs = newest(wanted)
    elif wanted.state is State.DEAD and wanted.message is not None:
        query = select(jobs.c.seq).where(*dead_conditions(wanted), jobs.c.seq < before)
        seqs = tx.execute(query.order_by(jobs.c.seq.desc()).limit(limit)).scalars().all()
    elif wanted.cause is not None:
        states = [wanted.state] if wanted.state else list(State)
        found = [seq for state in states for seq in newest(replace(wanted, state=state))]
        seqs = sorted(found, reverse=True)[:limit]
    elif (
        wanted.as_of is None and wanted.message is None and (in_queues := queue_conditions(wanted))
    ):
        seqs = newest_in_queues(tx, in_queues, wanted.state, limit, before)
    else:
        seqs = newest(wanted)
    return jobs_by_seq(tx, that_fit(tx, seqs))


def jobs_by_seq(tx: Transaction, seqs: Sequence[int], whole: bool = False) -> list[Job]:
    """Where responses are limited, values that do not fit one are cut, unless `whole` is set."""
    query = SELECT_JOBS.where(jobs.c.seq.in_(seqs))
    if whole or not tx.limits_responses:
        read = list(map(job_from_row, tx.execute(query)))
    else:
        budget = paging.LONE_JOB_BYTES if len(seqs) == 1 else paging.PAGE_BYTES
        read = list(map(job_from_row, _read_within(tx, query, budget)))
        _cut_to_fit(read, ("input", "response"), paging.LONE_JOB_BYTES)
    found = {job.seq: job for job in read}
    return [found[seq] for seq in seqs if seq in found]


def _read_within(
    tx: Transaction, query: Select[*tuple[Any, ...]], budget: int
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Runs a query, with its largest payloads and replies cut and marked as `truncated`."""
    large = [each for each in query.selected_columns if each.key in ("payload", "body")]
    lengths = [func.coalesce(func.length(each), 0) for each in large]
    sizes = tx.execute(query.with_only_columns(*lengths, maintain_column_froms=True))
    most = paging.largest_whole(chain.from_iterable(sizes), budget)
    shown = {each.key: paging.cut_above(each, most) for each in large}
    shown["truncated"] = or_(calls.c.truncated, *(length > most for length in lengths))
    columns = (shown.get(each.key, each).label(each.key) for each in query.selected_columns)
    return tx.execute(query.with_only_columns(*columns, maintain_column_froms=True)).all()


def _cut_to_fit(records: Sequence[Job | CallRecord], names: Sequence[str], budget: int) -> None:
    """Cuts again by the size as JSON, in which a byte of binary data may take six."""
    values = [(record, name, getattr(record, name)) for record in records for name in names]
    most = paging.largest_whole((len(value) for _, _, value in values), budget)
    for record, name, value in values:
        if len(value) > max(most, 6 * paging.EXCERPT_BYTES + 2):
            excerpt = bytes(memoryview(value)[: paging.EXCERPT_BYTES])
            setattr(record, name, _as_json(excerpt))
            record.truncated = True


def history(tx: Transaction, seq: int, limit: int = 200) -> list[CallRecord]:
    """A job's latest calls, oldest first."""
    query = select(calls).where(calls.c.job == seq).order_by(calls.c.number.desc()).limit(limit)
    limited = tx.limits_responses
    rows = _read_within(tx, query, paging.PAGE_BYTES) if limited else tx.execute(query).all()
    records = [
        CallRecord(
            number=row.number,
            sent_at=row.sent_at,
            answered_at=row.answered_at,
            outcome=row.outcome,
            status=row.status,
            cause=row.cause,
            runner=row.runner,
            response=_as_json(row.body),
            truncated=row.truncated,
            step=row.step,
            poll=bool(row.poll),
            batch_size=row.batch_size,
        )
        for row in reversed(rows)
    ]
    if limited:
        _cut_to_fit(records, ("response",), paging.PAGE_BYTES)
    return records


def job_from_row(row: Row[*tuple[Any, ...]]) -> Job:
    """Builds a Job. `input` and `response` stay JSON text, so that numbers stay exact."""
    seq, job_id, target, state, status, attempts, payload, uncertain, cause, *rest = row
    detail, priority, called, created_at, wake_at, finished_at, pruned, digest, *rest = rest
    cancelling, order_blocked, deadline_at, accepted, step, batch, corrected_after, *rest = rest
    gives_way, lane, run, body, cut, headers = rest
    in_batch, reached = read_batch(batch) if batch else None, read_step(step)
    return Job(
        id=job_id,
        state=State(state),
        status=status,
        attempts=attempts,
        input=_as_json(payload),
        response=_as_json(body),
        truncated=bool(cut),
        uncertain=uncertain,
        cause=cause,
        detail="a later version of its row waits for it to end" if gives_way else detail,
        target=target,
        key=split_lane(lane)[1],
        lane=lane,
        run=run or None,
        priority=priority,
        calls=called,
        created_at=created_at,
        not_before=None if wake_at == READY else wake_at,
        finished_at=finished_at,
        pruned=pruned,
        digest=digest,
        seq=seq,
        cancelling=cancelling and state == State.RUNNING,
        order_blocked=order_blocked and state == State.WAITING,
        deadline_at=deadline_at,
        accepted=accepted,
        step=reached.target,
        batch=in_batch.key if in_batch else None,
        batch_size=in_batch.size if in_batch else None,
        polling=reached.poll is not None and finished_at is None,
        fetch=reached.root,
        corrected_after=corrected_after,
        headers=json.decode(headers) if headers else {},
    )


def _as_json(data: bytes | None) -> Raw:
    return Raw(as_json(data))
