"""`paceline status`, `pause`, `resume` and `limit`"""

from contextlib import closing, suppress
from typing import Final

import click
from msgspec.structs import replace

from paceline.base.errors import Forbidden
from paceline.cli.backend import open_backend
from paceline.cli.words import describe_counts, echo, echo_json, json_option, one_line, plural
from paceline.config.settings import Settings
from paceline.jobs.records import Counts
from paceline.jobs.status import LaneStatus, Status
from paceline.operations import lanes, running, workers
from paceline.operations.lanes import LaneChange, get_status
from paceline.operations.notices import beyond_status, is_undelivered, notices, rate
from paceline.store.database import Database
from paceline.store.schedules.presence import running_programs

_MOST_BUSY: Final = 20
_FEW: Final = 5
LANE_HELP: Final = "Only this lane: NAME/KEY, NAME for all keys, or NAME/ for no key."
_key_option: Final = click.option("--key", help="In place of LANE: this key, in every quota.")


@click.command()
@click.option("--target", help="Only this target.")
@click.option("--lane", help=LANE_HELP)
@click.option("--key", help="Only this key.")
@click.option("--run", help="Only this run.")
@click.option("--all", "everything", is_flag=True, help="List up to 1,000 lanes, finished or not.")
@json_option
def status(
    target: str | None,
    lane: str | None,
    key: str | None,
    run: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Show each lane's backlog, pace and limit, troubled lanes first."""
    backend = open_backend()
    found = get_status(backend, run, lane, target, 1000 if everything else 50, key)
    if as_json:
        echo_json(found)
        return
    filtered = (target, lane, key, run) != (None,) * 4
    nothing = "No jobs match." if filtered else "No jobs yet."
    echo(describe_counts(found.counts) if found.counts != Counts() else nothing)
    if found.spent:
        echo(f"Spent {found.spent}.")
    if echo_notices(found):
        found = lanes.without_forecasts(found)
    elif not filtered:
        with suppress(Forbidden):  # A tenant's token may not read alerts.
            for alert in beyond_status(workers.list_alerts(backend)):
                echo(one_line(alert.text))
    if found.paused:
        echo(f"Paused: {', '.join(found.paused)}")
    busy = sum(each.busy or each.paused for each in found.lanes)
    shown = found.lanes if everything else found.lanes[: max(_FEW, min(busy, _MOST_BUSY))]
    for each in shown:
        echo(f"\n{each.name}: {_describe_work(each)}\n  {_describe(each)}")
        if each.hold_message:
            echo(f"  last reply: {one_line(each.hold_message)}")
    if more := found.lane_count - len(shown):
        echo(f"\n…and {plural(more, 'more lane')}. See --all, --target and --lane.")
    if found.counts.dead:
        echo("\nTo see why jobs are dead: paceline jobs --causes")


def echo_notices(found: Status, err: bool = False) -> bool:
    """Prints what stops jobs from being delivered. Returns whether nothing is running."""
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
    return is_undelivered(found, stopped, embedded)


def _describe_work(lane: LaneStatus) -> str:
    if not lane.live:
        return describe_counts(lane.counts)
    live = f"live calls: {lane.live.summary}"
    return live if lane.counts == Counts() else f"{describe_counts(lane.counts)}; {live}"


def _describe(lane: LaneStatus) -> str:
    pace = f"; delivering {rate(lane.pace_per_s, lane.limit_per_s)}" if lane.pace_per_s else ""
    return one_line(lane.summary) + (pace if lane.busy else "")


@click.command()
@click.argument("lane", required=False)
@_key_option
@json_option
def pause(lane: str | None, key: str | None, as_json: bool) -> None:
    """Start no more calls on LANE. Its jobs are kept, and calls in flight finish.

    LANE is a target or quota, which covers all its keys, or NAME/KEY. NAME/ is the lane of the
    jobs that have no key.
    """
    _require_one(lane, key)
    if lane is None:
        _report_key(lanes.pause_key(open_backend(create=True), key or ""), "paused", as_json)
    else:
        _report(lanes.pause(open_backend(create=True), lane), "is paused", as_json)


@click.command()
@click.argument("lane", required=False)
@_key_option
@json_option
def resume(lane: str | None, key: str | None, as_json: bool) -> None:
    """Undo a pause of LANE, and have it try again at once if it is held."""
    _require_one(lane, key)
    if lane is None:
        _report_key(lanes.resume_key(open_backend(), key or ""), "resumed", as_json)
    else:
        _report(*lanes.resume_and_watch(open_backend(), lane), as_json)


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
    else:
        echo(change.sentence(now))


def _require_one(lane: str | None, key: str | None) -> None:
    if (lane is None) == (key is None):
        raise click.UsageError("give either a LANE or --key")


def _report_key(change: lanes.KeyChange, participle: str, as_json: bool) -> None:
    if as_json:
        echo_json(change)
        return
    echo(f"{change.key} is {participle} in {plural(len(change.lanes), 'quota')}.")
    if change.left_paused:
        echo(f"Left paused, with the whole quota: {', '.join(change.left_paused)}")
