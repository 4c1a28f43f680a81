"""`paceline status`"""

from contextlib import closing
from typing import Final

import click
from msgspec.structs import replace

from paceline.cli.backend import open_backend
from paceline.cli.words import describe_counts, echo, echo_json, json_option, one_line, plural
from paceline.config.settings import Settings
from paceline.operations import running
from paceline.operations.lanes import get_status
from paceline.operations.notices import notices
from paceline.store.database import Database
from paceline.store.lanes.status import LaneStatus, Status
from paceline.store.schedules.presence import running_programs

_MOST_BUSY: Final = 20
_FEW: Final = 5


@click.command()
@click.option("--target", help="Only this target.")
@click.option("--lane", help="Only this lane.")
@click.option("--run", help="Only this run.")
@click.option("--all", "everything", is_flag=True, help="List up to 1,000 lanes, finished or not.")
@json_option
def status(
    target: str | None, lane: str | None, run: str | None, everything: bool, as_json: bool
) -> None:
    """Show each lane's backlog, pace and limit, troubled lanes first."""
    found = get_status(open_backend(), run, lane, target, 1000 if everything else 50)
    if as_json:
        echo_json(found)
        return
    echo(describe_counts(found.counts) if found.lanes else "No jobs yet.")
    echo_notices(found)
    if found.paused:
        echo(f"Paused: {', '.join(found.paused)}")
    busy = sum(bool(each.counts.unfinished or each.paused) for each in found.lanes)
    shown = found.lanes if everything else found.lanes[: max(_FEW, min(busy, _MOST_BUSY))]
    for each in shown:
        echo(f"\n{each.name}: {describe_counts(each.counts)}\n  {_describe(each)}")
    if more := found.lane_count - len(shown):
        echo(f"\n…and {plural(more, 'more lane')}. See --all, --target and --lane.")
    if found.counts.dead:
        echo("\nTo see why jobs are dead: paceline jobs --causes")


def echo_notices(found: Status, err: bool = False) -> None:
    """Prints what stops jobs from being delivered, such as nothing running or a missing target."""
    settings = Settings.from_env()
    own_store = not (settings.service_url or settings.database_url)
    if settings.database_url and not (settings.service_url or settings.config_path.exists()):
        # The file that defines the targets is elsewhere.
        found = replace(found, unknown_targets={}, stranded_schedules={})
    stopped = own_store and not running.find(settings.folder)
    embedded = False
    if found.counts.unfinished and not settings.service_url:
        with closing(Database(settings.store_url())) as db:
            embedded = bool(db.read(running_programs))
    for notice in notices(found, not settings.service_url, stopped, embedded):
        echo(one_line(notice), err=err)


def _describe(lane: LaneStatus) -> str:
    pace = f"; delivering {lane.pace_per_s:,.1f} a second" if lane.pace_per_s >= 0.05 else ""
    return one_line(lane.summary) + (pace if lane.counts.unfinished else "")
