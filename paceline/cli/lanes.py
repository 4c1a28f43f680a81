"""`paceline pause`, `resume` and `limit`"""

import click

from paceline.cli.backend import open_backend
from paceline.cli.words import echo, echo_json, json_option
from paceline.operations import lanes
from paceline.operations.lanes import LaneChange


@click.command()
@click.argument("lane")
@json_option
def pause(lane: str, as_json: bool) -> None:
    """Start no more calls on LANE. Its jobs are kept, and calls in flight finish.

    LANE is a target or quota, which covers all its keys, or NAME/KEY.
    """
    _report(lanes.pause(open_backend(create=True), lane), "is paused", as_json)


@click.command()
@click.argument("lane")
@json_option
def resume(lane: str, as_json: bool) -> None:
    """Undo a pause of LANE, and have it try again at once if it is held."""
    _report(lanes.resume(open_backend(), lane), "is resumed", as_json)


@click.command()
@click.argument("lane")
@click.argument("limits", nargs=-1)
@click.option("--replace-all", is_flag=True, help="Drop the limits of other periods too.")
@click.option("--reset", is_flag=True, help="Return to the limits in paceline.toml.")
@json_option
def limit(
    lane: str, limits: tuple[str, ...], replace_all: bool, reset: bool, as_json: bool
) -> None:
    """Set limits on LANE, from its next call on. Calls already made count against them.

    Each replaces the limit of the same period, and the others stay.

    \b
      paceline limit crm 5/second
      paceline limit crm 5/second 20000/day --replace-all
      paceline limit crm --reset
    """
    if bool(limits) == reset or (reset and replace_all):
        raise click.UsageError("give either limits such as 100/minute, or --reset alone")
    change = lanes.set_limits(open_backend(create=True), lane, list(limits) or None, replace_all)
    _report(change, change.summary, as_json)


def _report(change: LaneChange, now: str, as_json: bool) -> None:
    if as_json:
        echo_json(change)
        return
    shared = f" It is shared by {', '.join(change.targets)}." if len(change.targets) > 1 else ""
    echo(f"{change.lane} {now}.{shared}")
