"""`paceline schedule list` and `history`"""

import click
import msgspec

from paceline.cli.schedule.shared import in_its_zone, open_schedules
from paceline.cli.words import echo, echo_json, echo_table, json_option, one_line
from paceline.client.schedules import Schedules
from paceline.schedules.firings import ACTIVE
from paceline.store.schedules.definitions import origin
from paceline.store.schedules.views import ScheduleView


@click.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each schedule's previous run, next run and last outcome."""
    found = Schedules(open_schedules()).list()
    if as_json:
        echo_json(found)
    elif not found:
        echo("No schedules yet. Add one to paceline.toml, or try: paceline schedule add --help")
    else:
        echo_table(("NAME", "PREVIOUS", "NEXT", "LAST OUTCOME", "WHEN"), map(_row, found))


@click.command()
@click.argument("name")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@json_option
def history(name: str, limit: int, as_json: bool) -> None:
    """Show NAME's settings, and its latest runs and skips."""
    client = Schedules(open_schedules())
    view, runs = client.get(name), client.history(name, limit)
    if as_json:
        echo_json(runs)
        return
    echo(f"{name} is {view.state}, and defined {origin(view.owner)}.\n{view.when}")
    for key, value in view.settings.items():
        echo(f"  {key} = {msgspec.json.encode(value).decode()}")
    rows = [
        (in_its_zone(run.due, view), run.reason, run.state, run.job_id, run.cause) for run in runs
    ]
    echo()
    echo_table(("DUE", "REASON", "STATE", "JOB", "CAUSE"), rows)


def _row(view: ScheduleView) -> tuple[object, ...]:
    previous = view.previous
    outcome, cause = view.outcome, view.cause
    if previous and (previous.state in ACTIVE and not outcome):
        outcome, cause = previous.state, previous.cause
    return (
        view.name,
        in_its_zone(previous.due if previous else None, view),
        in_its_zone(view.next_at, view) if view.state == "active" else view.state,
        f"{outcome or '-'}{f': {one_line(cause, 60)}' if cause else ''}",
        view.when,
    )
