"""`paceline schedule` and its subcommands. `crontab` has a module of its own."""

import shlex
import time
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import click
import msgspec

from paceline.cli.backend import open_backend
from paceline.cli.crontab import crontab
from paceline.cli.words import echo, echo_json, echo_table, json_option, one_line
from paceline.client.schedules import Schedules
from paceline.config.file import read_document
from paceline.config.settings import Settings
from paceline.operations import jobs, schedules
from paceline.operations.operation import Backend
from paceline.scheduler import by_hand
from paceline.schedules import every, next_runs
from paceline.schedules.firings import ACTIVE, FiringState
from paceline.schedules.owners import origin
from paceline.schedules.records import ScheduleRun, ScheduleView
from paceline.schedules.when import to_rule


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each schedule's previous run, next run and last outcome."""
    found = Schedules(_open_schedules()).list()
    if as_json:
        echo_json(found)
    elif not found:
        echo("No schedules yet. Add one to paceline.toml, or try: paceline schedule add --help")
        echo("The schedules of a group's tasks appear once one of its workers has started.")
    else:
        echo_table(("NAME", "PREVIOUS", "NEXT", "LAST OUTCOME", "WHEN"), map(_row, found))


@click.command()
@click.argument("name")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@json_option
def history(name: str, limit: int, as_json: bool) -> None:
    """Show NAME's settings, and its latest runs and skips."""
    client = Schedules(_open_schedules())
    view, runs = client.get(name), client.history(name, limit)
    if as_json:
        echo_json(runs)
        return
    was = "was " if view.state == "removed" else ""
    echo(f"{name} is {view.state}, and {was}defined {origin(view.owner)}.\n{view.when}")
    for key, value in view.settings.items():
        echo(f"  {key} = {msgspec.json.encode(value).decode()}")
    rows = [
        (_in_its_zone(run.due, view), run.reason, run.state, run.job_id, run.cause) for run in runs
    ]
    echo()
    echo_table(("DUE", "REASON", "STATE", "JOB", "CAUSE"), rows)


def _row(view: ScheduleView) -> tuple[object, ...]:
    previous = view.previous
    outcome, cause = view.outcome, view.cause
    before = ""
    if previous and previous.state in ACTIVE and previous.state is not outcome:
        before = f"; before it, {outcome}" if outcome else ""
        outcome, cause = previous.state, previous.cause
    return (
        view.name,
        _in_its_zone(previous.due if previous else None, view),
        _in_its_zone(view.next_at, view) if view.state == "active" else view.state,
        f"{outcome or '-'}{f': {one_line(cause, 60)}' if cause else ''}{before}",
        view.when,
    )


@click.command("next")
@click.argument("expression")
@click.option("--at", multiple=True, help='A time for plain words, such as "4:30 am".')
@click.option("--tz", "--timezone", help="Default: that of paceline.toml, or UTC.")
@click.option("-n", "--count", type=click.IntRange(1, 1000), default=5, show_default=True)
@click.option(
    "--after", type=datetime.fromisoformat, metavar="TIME", help="ISO 8601. Default: now."
)
@click.option(
    "--year-first", is_flag=True, help="Read year month day hour minute [second] weekday."
)
@json_option
def next_(
    expression: str,
    at: tuple[str, ...],
    tz: str | None,
    count: int,
    after: datetime | None,
    year_first: bool,
    as_json: bool,
) -> None:
    """Explain EXPRESSION, and show when it would run.

    \b
      paceline schedule next "30 2 * * *" --tz America/New_York
      paceline schedule next "weekday at 4:30 am"
    """
    zone = tz or str(read_document(Settings.from_env().config_path).get("timezone", "UTC"))
    when = every(expression, at) if at else expression
    explanation = to_rule(when, zone, year_first).explain()
    if after and not after.tzinfo:
        after = after.replace(tzinfo=ZoneInfo(zone))
    runs = next_runs(when, after or datetime.now(UTC), zone, count, year_first=year_first)
    if as_json:
        echo_json(schedules.Preview(explanation, runs))
    else:
        echo("\n".join([explanation, *(f"  {run:%a} {run.isoformat()}" for run in runs)]))


@click.command()
@click.argument("name")
@click.option("--no-wait", is_flag=True, help="Record the run and return.")
@click.option("--if-due", is_flag=True, help="For crontab: only this minute's run, and only once.")
@json_option
def run(name: str, no_wait: bool, if_due: bool, as_json: bool) -> None:
    """Fire NAME now, and print its response. With nothing running, this process runs it.

    Exits 1 if the run fails or a dependency does, or if it is skipped without --if-due.
    """
    settings, backend = Settings.from_env(), _open_schedules(create=True, quiet=if_due)
    schedules.show_schedule(backend, name)
    fire = partial(schedules.tick_schedule if if_due else schedules.run_schedule, backend, name)

    def tell(cause: str) -> None:
        if not if_due:
            echo(f"Waiting: {cause}", err=True)

    before = by_hand.job_counts(backend)
    fired = fire() if no_wait else by_hand.run_to_end(settings, backend, name, fire, tell)
    if as_json:
        echo_json(fired)
    elif fired:
        _report(backend, fired, quiet=if_due)
    if no_wait and not (
        by_hand.has_dispatcher(settings, backend) or by_hand.has_scheduler(backend)
    ):
        echo("Nothing is running here, so it waits for: paceline up", err=True)
    if fired and not no_wait and (left := by_hand.left_waiting(settings, backend, before)):
        total, each = sum(left.values()), ", ".join(f"{n:,} for {to}" for to, n in left.items())
        echo(f"{total:,} {'job is' if total == 1 else 'jobs are'} left waiting: {each}.", err=True)
        echo("This command runs only the schedule. To deliver the rest, run: paceline up", err=True)
    skip_is_normal = fired and if_due and fired.state is FiringState.SKIPPED
    if fired and not skip_is_normal and fired.state not in (FiringState.SUCCEEDED, *ACTIVE):
        click.get_current_context().exit(1)


def _report(backend: Backend, run: ScheduleRun, quiet: bool) -> None:
    if run.job_id and run.finished_at:
        job = jobs.show_job(backend, run.job_id, run.target).job
        response = msgspec.json.decode(msgspec.json.encode(job.response))
        if isinstance(response, dict) and response.keys() >= {"stdout", "stderr"}:
            for stream in ("stdout", "stderr"):
                if response[stream]:
                    echo(str(response[stream]).removesuffix("\n"), err=stream == "stderr")
        elif isinstance(response, str):
            echo(response)
        elif response is not None:
            echo_json(job.response)
    if not (quiet and run.state is FiringState.SUCCEEDED):
        cause = f": {run.cause}" if run.cause else ""
        echo(f"{run.job_id or run.schedule} {run.state}{cause}", err=True)


def _settings_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        click.option(
            "--set",
            "assignments",
            multiple=True,
            metavar="KEY=VALUE",
            help="Any other key of a [schedules] table, such as overlap=queue. Repeatable.",
        ),
        click.option("--tz", "--timezone", "timezone"),
        click.option("--payload", type=msgspec.json.decode, metavar="JSON"),
        click.option("--to", "--target", "target", help="The target."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("name")
@click.argument("when", required=False)
@_settings_options
def add(name: str, when: str | None, as_json: bool, **options: Any) -> None:
    """Add a schedule to the store. WHEN is cron or plain words.

    \b
      paceline schedule add report "weekday at 9am" --to send-report --payload '{"team": "ops"}'
    """
    _show(Schedules(_open_schedules(create=True)).add(name, when, **_settings(**options)), as_json)


@click.command()
@click.argument("name")
@click.argument("when", required=False)
@_settings_options
def change(name: str, when: str | None, as_json: bool, **options: Any) -> None:
    """Change a schedule that `add` made. `--set KEY=` restores a default."""
    _show(Schedules(_open_schedules()).change(name, when, **_settings(**options)), as_json)


@click.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a schedule that `add` made. Its history is kept."""
    backend = _open_schedules()
    schedules.remove_schedule(backend, name)
    echo(f"{name} is removed.")
    _tell_of_unfinished(backend, name)
    if left := schedules.dependents(backend, name):
        echo(f"These depend on it, and cannot run until changed: {', '.join(left)}", err=True)


@click.command()
@click.argument("name")
@json_option
def pause(name: str, as_json: bool) -> None:
    """Stop NAME until it is resumed, whatever restarts and deploys come between."""
    backend = _open_schedules(create=True)
    _show(schedules.pause_schedule(backend, name), as_json)
    _tell_of_unfinished(backend, name)


@click.command()
@click.argument("name")
@json_option
def resume(name: str, as_json: bool) -> None:
    """Undo a pause. The runs that fell within it are not made up for."""
    _show(schedules.resume_schedule(_open_schedules(), name), as_json)


def _settings(assignments: tuple[str, ...], **named: Any) -> dict[str, Any]:
    settings = {key: value for key, value in named.items() if value is not None}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or key in ("name", "when", "self"):
            raise click.UsageError(f"--set takes a schedule's KEY=VALUE; found {assignment!r}")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text or None
    return settings


def _show(view: ScheduleView, as_json: bool) -> None:
    if as_json:
        echo_json(view)
        return
    upcoming = f" Next run: {_in_its_zone(view.next_at, view)}" if view.next_at else ""
    echo(f"{view.name} is {view.state}. {view.when}.{upcoming}")


def _open_schedules(create: bool = False, quiet: bool = False) -> Backend:
    """Opens the backend. A folder's own store is first brought up to date with paceline.toml.

    That is left undone while a process runs with an older file, since it would change them back.
    """
    settings, backend = Settings.from_env(), open_backend(create)
    if backend.local:
        yields = settings.database_url or by_hand.has_host_that_never_reloads(settings, backend)
        problem = schedules.follow_file(backend.local, loaded_at=0.0 if yields else time.time())
        if problem and not quiet:
            echo(f"The schedules in use are not all those of paceline.toml: {problem}.", err=True)
    return backend


def _tell_of_unfinished(backend: Backend, name: str) -> None:
    if ids := [job.id for job in by_hand.unfinished_jobs(backend, name)]:
        command = shlex.join(["paceline", "cancel", *ids])
        echo(f"Its unfinished jobs go on. To stop them too, run: {command}", err=True)


def _in_its_zone(at: float | None, view: ScheduleView) -> str:
    if at is None:
        return "-"
    return f"{datetime.fromtimestamp(at, ZoneInfo(view.timezone)):%Y-%m-%d %H:%M:%S %Z}"


@click.group(commands=[list_, history, next_, run, add, change, remove, pause, resume, crontab])
def schedule() -> None:
    """List, try, change and export schedules."""
