"""`paceline worker` and `paceline workers`"""

import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

import click

from paceline.base import logs
from paceline.base.durations import format_duration
from paceline.base.errors import PacelineError
from paceline.cli.backend import open_backend
from paceline.cli.words import echo, echo_json, json_option, plural
from paceline.jobs.membership import GRACE_S, MAX_SLOTS, SLOTS, Group
from paceline.operations.workers import list_alerts, list_groups, list_replicas, remove_group


@click.command()
@click.option("--group", required=True, help="The group to work for.")
@click.option(
    "--slots",
    type=click.IntRange(1, MAX_SLOTS),
    default=SLOTS,
    show_default=True,
    help="How many jobs to run at once.",
)
@click.option(
    "--grace",
    type=click.FloatRange(0, 86400),
    default=GRACE_S,
    show_default=True,
    help="Seconds that running jobs get to finish after SIGTERM, before they are handed back.",
)
@click.argument("modules", nargs=-1)
def worker(group: str, slots: int, grace: float, modules: tuple[str, ...]) -> None:
    """Run a group's tasks until Ctrl-C or SIGTERM.

    MODULES, such as myapp.tasks, are imported from the current folder. The service is the one at
    PACELINE_URL, or else the `paceline up` or `paceline serve` of this folder.
    """
    from paceline.workers.worker import Worker  # Spares `workers` importing Pub/Sub's client.

    member = Worker(group, *modules, slots=slots)
    logs.show_events_by_default()
    with suppress(KeyboardInterrupt):
        member.start()
        echo(f"Worker {member.name} of {group} runs: {', '.join(member.tasks)}")
        try:
            member.wait()
        except PacelineError as error:
            echo(f"Error: {error}", err=True)
            _exit_now(1)
    echo("Stopping. Interrupt again to hand running jobs back at once.", err=True)
    try:
        finished = member.stop(grace)
    except KeyboardInterrupt:
        finished = member.stop(0)
    if not finished:
        echo("Stopped the jobs that were still running. They go back in line.", err=True)
        _exit_now(0)


def _exit_now(code: int) -> NoReturn:
    """Skips Python's own exit, which would wait for threads that the running tasks started."""
    sys.stdout.flush()
    os._exit(code)


@click.command()
@json_option
@click.option(
    "--remove",
    metavar="GROUP",
    help="Stop the schedules of a group that has no live worker, and free its tasks' names.",
)
def workers(as_json: bool, remove: str | None) -> None:
    """Show groups, their workers, what each is running, open alerts, and replicas of `serve`."""
    backend = open_backend()
    if remove is not None:
        remove_group(backend, remove)
        echo(f"Removed the group {remove}. Its jobs are kept.")
        return
    groups, alerts, replicas = list_groups(backend), list_alerts(backend), list_replicas(backend)
    if as_json:
        echo_json({"groups": groups, "alerts": alerts, "replicas": replicas})
        return
    now = time.time()
    paragraphs = [_describe(group, now) for group in groups]
    paragraphs = paragraphs or [
        "No groups yet. Start one with: paceline worker --group NAME MODULE"
    ]
    if replicas:
        lines = (
            f"  {one.name}: {one.state}, seen {_ago(one.seen_at, now)}, "
            f"{plural(one.in_flight, 'call')} in flight, Paceline {one.version}"
            for one in replicas
        )
        paragraphs.append("\n".join(["Replicas", *lines]))
    if alerts:
        lines = (f"  {_ago(alert.since, now)}: {alert.text}" for alert in alerts)
        paragraphs.append("\n".join(["Alerts", *lines]))
    echo("\n\n".join(paragraphs))


def _describe(group: Group, now: float) -> str:
    lines = [group.name]
    for task in group.tasks:
        counts = f"{task.waiting:,} waiting, {task.running:,} running, {task.dead:,} dead"
        lines.append(f"  task {task.name}: {counts}; on {plural(task.workers, 'worker')}")
    for member in group.workers:
        lines.append(
            f"  worker {member.name}: {member.state}, seen {_ago(member.seen_at, now)}, "
            f"{member.busy_slots} of {member.slots} slots busy, version {member.version}"
        )
        for job in member.running:
            started = f", started {_ago(job.since, now)}" if job.since else ""
            lines.append(f"    {job.target} {job.id}: attempt {job.attempt}{started}")
    return "\n".join(lines)


def _ago(then: float, now: float) -> str:
    return f"{format_duration(max(1, round(now - then)))} ago"
