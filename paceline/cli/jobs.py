"""`paceline submit`, `jobs`, `show`, `replay` and `cancel`"""

import os
import shlex
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, Final

import click
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.durations import format_duration
from paceline.cli.backend import open_backend
from paceline.cli.lanes import LANE_HELP, echo_notices
from paceline.cli.words import (
    echo,
    echo_json,
    echo_table,
    json_option,
    local_time,
    one_line,
    plural,
)
from paceline.jobs import payloads
from paceline.jobs.records import Found, Job, JobFilter
from paceline.jobs.state import State
from paceline.jobs.submission import ID_REUSED
from paceline.operations import jobs as operations
from paceline.operations.jobs import Cause, JobDetail
from paceline.operations.lanes import get_status
from paceline.operations.notices import describe_failure, excerpt

_CAUSES_PAGE: Final = 200
_ON_ARRIVAL: Final = " One yet to arrive is cancelled on arrival, unless your token is limited."
_HEADER: Final = ("ID", "TARGET", "KEY", "STATE", "ATTEMPTS", "CREATED", "LAST REPLY")


def _filter_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--message", help="Only jobs with this message, as --causes prints it."),
        click.option("--cause", help="Only jobs that last failed for exactly this cause."),
        click.option("--run", help="Only this run."),
        click.option("--key", help="Only this key."),
        click.option("--lane", help=LANE_HELP),
        click.option("--target", "targets", multiple=True, help="Only this target. Repeatable."),
        click.option("--state", type=click.Choice([state.value for state in State])),
    ):
        command = option(command)
    return command


def _filter(
    state: str | None, targets: tuple[str, ...], ids: tuple[str, ...] = (), **rest: Any
) -> JobFilter:
    return JobFilter(
        ids=ids or None, targets=targets or None, state=State(state) if state else None, **rest
    )


@click.command()
@click.argument("target")
@click.argument("payload", default="{}")
@click.option("--id", default="", help="The same id and payload again is one job.")
@click.option("--key", default="", help="Whose quota it uses, such as a tenant's name.")
@click.option("--cost", default=1.0, help="Its weight against the limit.")
@click.option("--priority", default=0, help="Higher goes first.")
@click.option("--delay", help="How long to wait first, such as 10m.")
@click.option("--deadline", help="How long from now to give up.")
@click.option("--order-key", default="", help="Jobs that share it run one at a time, in order.")
@click.option("--replace-key", default="", help="Replaces a waiting job that has the same one.")
@json_option
def submit(target: str, payload: str, as_json: bool, **options: Any) -> None:
    """Submit one job, and print its id. PAYLOAD is JSON, or - to read standard input."""
    text = _read_payload(payload)
    backend = open_backend(create=True)
    receipt = operations.submit_job(backend, target, text, **options)
    if as_json:
        echo_json(receipt)
    else:
        echo(receipt.id)
    if sys.stderr.isatty():  # A script that submits in a loop should not pay for this.
        echo_notices(get_status(backend, target=receipt.target, limit=1), err=True)


@click.command()
@_filter_options
@click.option("--limit", default=20, type=click.IntRange(1, 1000), help="Jobs on a page.")
@click.option("--before", type=click.IntRange(0), help="Continue from an earlier page.")
@click.option("--search", help="Any text in a job's payload, id or key.")
@click.option("--causes", is_flag=True, help="Group the dead jobs by cause and message instead.")
@json_option
def jobs(
    limit: int, before: int | None, search: str | None, causes: bool, as_json: bool, **filters: Any
) -> None:
    """List jobs, newest first."""
    backend, wanted = open_backend(), _filter(**filters)
    if search is not None:
        if causes:
            raise click.UsageError("give either --search or --causes")
        return _print_found(operations.search_jobs(backend, search, wanted, limit, before), as_json)
    if causes:
        wanted = replace(wanted, state=wanted.state or State.DEAD)
        groups = operations.all_causes(
            partial(operations.list_causes, backend, wanted, _CAUSES_PAGE)
        )
        return echo_json(groups) if as_json else _print_causes(groups, wanted)
    page_before = partial(operations.list_jobs, backend, wanted, limit)
    found = list(islice(operations.each_job(page_before, before), limit))
    if as_json:
        return echo_json(found)
    if not found:
        return echo("No jobs yet." if wanted == JobFilter() and not before else "No jobs match.")
    echo_table(_HEADER, map(_row, found))
    if len(found) == limit:
        echo(f"For older jobs, add: --before {found[-1].seq}", err=True)
    return None


@click.command()
@click.argument("id")
@click.option("--target", help="Needed if several targets have a job with this id.")
@json_option
def show(id: str, target: str | None, as_json: bool) -> None:
    """Show a job with every call made for it."""
    detail = operations.show_job(open_backend(), id, target)
    (echo_json if as_json else _print_job)(detail)


@click.command()
@click.argument("ids", nargs=-1)
@_filter_options
@click.option("--all", "everything", is_flag=True, help="Every dead job.")
@click.option(
    "--new-key", is_flag=True, help="Use a new Idempotency-Key even if a job may have run."
)
@click.option("--payload", help="Correct one dead job's payload first: JSON, or - to read it.")
@json_option
def replay(
    everything: bool, new_key: bool, payload: str | None, as_json: bool, **filters: Any
) -> None:
    """Put dead jobs back in line. Cancelled ones too, if named by id or by --state."""
    backend = open_backend()
    if payload is None:
        count = operations.replay(backend, _chosen(filters, everything), everything, new_key)
    else:
        job_id, target = _one_job(_filter(**filters), everything)
        operations.correct_job(backend, job_id, _read_payload(payload), target, new_key)
        count = 1
    if as_json:
        echo_json({"replayed": count})
    else:
        echo(f"Replayed {plural(count, 'job')}.")
    if count:
        echo_notices(get_status(backend, limit=1), err=True)
    if not count and filters["ids"]:
        raise click.ClickException(operations.why_not_replayed(backend, _filter(**filters)))
    if left := max(0, len(set(filters["ids"])) - count):
        echo(f"Skipped {plural(left, 'id')} with no job that can be replayed.", err=True)


@click.command()
@click.argument("ids", nargs=-1)
@_filter_options
@click.option("--all", "everything", is_flag=True, help="Every unfinished job.")
@json_option
def cancel(everything: bool, as_json: bool, **filters: Any) -> None:
    """Cancel unfinished jobs. With --state dead, dismiss dead ones."""
    backend, wanted = open_backend(), _chosen(filters, everything)
    count = operations.cancel(backend, wanted, everything)
    if as_json:
        echo_json({"cancelled": count})
    else:
        echo(operations.describe_cancel(backend, wanted, count))
    if count < len(filters["ids"]):
        late = _ON_ARRIVAL if wanted.covers_arrivals else ""
        echo(f"A finished job stays as it is.{late}", err=True)


def _read_payload(given: str) -> Raw:
    text = sys.stdin.buffer.read() if given == "-" else os.fsencode(given)
    payloads.decode_written(text)
    return Raw(text.strip())


def _one_job(wanted: JobFilter, everything: bool) -> tuple[str, str | None]:
    ids, targets = wanted.ids or (), wanted.targets or (None,)
    if everything or len(ids) != 1 or len(targets) > 1 or not wanted.covers_arrivals:
        raise click.UsageError("--payload needs one id, and takes no filter but its --target")
    return ids[0], targets[0]


def _row(job: Job) -> tuple[object, ...]:
    created, reply = local_time(job.created_at), job.cause or job.status
    reply = f"{reply}, unconfirmed" if job.accepted else reply
    return job.id, job.target, job.key, job.state, job.attempts, created, reply


def _chosen(filters: dict[str, Any], everything: bool) -> JobFilter:
    wanted = _filter(**filters)
    if not (everything or wanted.selects):
        raise click.UsageError("name some ids, or use --target, --lane, --run, --cause or --all")
    return wanted


def _print_found(found: Found, as_json: bool) -> None:
    if as_json:
        echo_json(found.jobs)
    elif found.jobs:
        echo_table(_HEADER, map(_row, found.jobs))
    else:
        echo("No jobs match." if found.before is None else "No jobs match so far.")
    if found.searched_to is not None:
        searched = f"Searched back to {local_time(found.searched_to)}."
        echo(f"{searched} For older jobs, add: --before {found.before}", err=True)


def _print_causes(groups: list[Cause], wanted: JobFilter) -> None:
    if not groups:
        echo(f"No {wanted.state} jobs.")
    narrowing = {"lane": wanted.lane, "key": wanted.key, "run": wanted.run}
    within = [f"--{name}={value}" for name, value in narrowing.items() if value is not None]
    for group in groups:
        words = one_line(describe_failure(group.cause, group.message)) or "no failure"
        echo(f"{plural(group.count, 'job')}: {words}")
        example = group.example
        reply = excerpt(example.response, 200)
        reply = example.detail or "no reply" if reply == "null" else reply
        echo(f"  such as {example.id}: {one_line(reply)}")
        if group.cause == ID_REUSED or not group.target:
            echo("  It cannot be replayed. Submit it anew, with a target and an id of its own.")
        elif wanted.state is State.DEAD:
            command = ["paceline", "replay", f"--target={group.target}", *within]
            command += ["--cause", group.cause, f"--message={group.message}"]
            echo(f"  {one_line(shlex.join(command), 2000)}")


def _print_job(detail: JobDetail) -> None:
    job = detail.job
    facts = {
        "Job": job.id,
        "State": ": ".join(part for part in (job.state, job.cause, job.detail) if part),
        "Waits for": detail.waiting_for,
        "Cancelling": job.cancelling and "its call may still succeed",
        "Target": job.target,
        "Lane": job.lane,
        "Run": job.run,
        "Fetch": detail.fetch and f"{detail.fetch.job.id}, with {detail.fetch.progress}",
        "Step": job.step,
        "Batch": job.batch and f"{job.batch}, of {plural(job.batch_size or 1, 'job')}",
        "Corrected": job.corrected_after is not None
        and f"after {plural(job.corrected_after, 'call')}",
        "Created": local_time(job.created_at),
        "Not before": job.not_before and local_time(job.not_before),
        "Deadline": job.deadline_at and local_time(job.deadline_at),
        "Finished": job.finished_at and local_time(job.finished_at),
        "Accepted": job.accepted and "the API took the work, and did not confirm how it ended",
        "Warning": job.uncertain and "a call whose outcome was lost may have taken effect",
        "Payload": "pruned" if job.pruned else _compact(job.input),
    }
    for name, value in facts.items():
        if value:
            echo(f"{name + ':':12}{one_line(str(value), 2000)}")
    for call in detail.calls:
        took = format_duration(call.answered_at - call.sent_at)
        answer = call.cause or (call.status and f"HTTP {call.status}")
        parts = (call.purpose, call.outcome, answer, took, call.runner and f"on {call.runner}")
        summary = one_line(", ".join(str(part) for part in parts if part))
        echo(f"\nCall {call.number} at {local_time(call.sent_at)}: {summary}")
        if (reply := _compact(call.response)) != "null":
            echo(f"  {reply}{' (cut off)' if call.truncated else ''}")


def _compact(value: object, most: int = 2000) -> str:
    return one_line(payloads.encode(value).decode(), most)
