"""`paceline schedule add`, `change`, `remove`, `pause` and `resume`"""

import tomllib
from collections.abc import Callable
from typing import Any

import click
import msgspec

from paceline.cli.schedule.shared import in_its_zone, open_schedules
from paceline.cli.words import echo, echo_json, json_option
from paceline.client.schedules import Schedules
from paceline.operations import schedules
from paceline.store.schedules.views import ScheduleView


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
    _show(Schedules(open_schedules(create=True)).add(name, when, **_settings(**options)), as_json)


@click.command()
@click.argument("name")
@click.argument("when", required=False)
@_settings_options
def change(name: str, when: str | None, as_json: bool, **options: Any) -> None:
    """Change a schedule that `add` made. `--set KEY=` restores a default."""
    _show(Schedules(open_schedules()).change(name, when, **_settings(**options)), as_json)


@click.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a schedule that `add` made. Its history is kept."""
    schedules.remove_schedule(open_schedules(), name)
    echo(f"{name} is removed.")


@click.command()
@click.argument("name")
@json_option
def pause(name: str, as_json: bool) -> None:
    """Stop NAME until it is resumed, whatever restarts and deploys come between."""
    _show(schedules.pause_schedule(open_schedules(create=True), name), as_json)


@click.command()
@click.argument("name")
@json_option
def resume(name: str, as_json: bool) -> None:
    """Undo a pause. The runs that fell within it are not made up for."""
    _show(schedules.resume_schedule(open_schedules(), name), as_json)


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
    upcoming = f" Next run: {in_its_zone(view.next_at, view)}" if view.next_at else ""
    echo(f"{view.name} is {view.state}. {view.when}.{upcoming}")
