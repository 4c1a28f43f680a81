"""The front page: is it healthy, and when will it finish?"""

from typing import NamedTuple

from flask import Blueprint, current_app, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.formats import roughly
from cron_service.dashboard.session import backend, done, page
from paceline.jobs.alerts import Kind
from paceline.jobs.status import Status
from paceline.operations import lanes, workers
from paceline.operations.notices import notices, plural

routes = Blueprint("lanes", __name__)


class Banner(NamedTuple):
    tone: str
    headline: str
    detail: str


@routes.get("/")
def overview() -> str:
    lane, target = (request.args.get(name) or None for name in ("lane", "target"))
    status = lanes.get_status(backend(), lane=lane, target=target)
    busy = [each for each in status.lanes if lane or each.counts.unfinished or each.paused]
    # Holds and dead letters have their own places on the page.
    shown = (Kind.LANE_HELD, Kind.DEAD_LETTERS)
    alerts = [alert for alert in workers.list_alerts(backend()) if alert.kind not in shown]
    return page(
        "overview.html",
        status=status,
        banner=_banner(status, len(alerts)),
        alerts=alerts,
        notices=notices(status, local=not current_app.config["DEPLOYED"]),
        busy=busy,
        idle=[each for each in status.lanes if each not in busy],
        within={"lane": lane, "target": target},
    )


def _banner(status: Status, alerts: int) -> Banner:
    """Sums up the status in one headline, for the worst thing that it shows."""
    counts = status.counts
    left = f"{plural(counts.unfinished, 'job')} to go"
    busy = [lane for lane in status.lanes if lane.counts.unfinished]
    moving = [
        lane.remaining_s for lane in busy if lane.counts.waiting and not (lane.hold or lane.paused)
    ]
    finish = ""
    if moving and None not in moving:
        finish = f"done in about {roughly(max(each or 0 for each in moving))}"
    others = f"{left}. The other lanes will be {finish}." if finish else f"{left}."
    if status.stalled:
        return Banner(
            "bad", "The dispatcher is not running", f"{left}. Jobs are kept until it is back."
        )
    if held := [lane for lane in busy if lane.hold]:
        which = held[0].name if len(held) == 1 else plural(len(held), "lane")
        return Banner("bad", f"{which} {'is' if len(held) == 1 else 'are'} on hold", others)
    if stranded := sum(status.unknown_targets.values()):
        return Banner("bad", f"{plural(stranded, 'job')} cannot be delivered", f"{left}.")
    if stranded := len(status.stranded_schedules):
        return Banner("bad", f"{plural(stranded, 'schedule')} cannot run", f"{left}.")
    if alerts:
        return Banner("bad", plural(alerts, "open alert"), f"{left}.")
    if paused := sum(lane.paused for lane in busy):
        return Banner("warn", f"{plural(paused, 'lane')} paused", others)
    if status.interrupted_runs:
        return Banner("warn", "A run was interrupted", f"{left}.")
    dead = f" {plural(counts.dead, 'dead letter')} to look at." if counts.dead else ""
    if counts.unfinished:
        return Banner("good", f"Healthy, {finish}" if finish else "Healthy", f"{left}.{dead}")
    return Banner("warn" if dead else "good", "All caught up", f"Nothing is waiting.{dead}")


@routes.post("/lanes/pause")
def pause() -> ResponseReturnValue:
    return done(f"Paused {lanes.pause(backend(), request.form['lane']).lane}.")


@routes.post("/lanes/resume")
def resume() -> ResponseReturnValue:
    return done(f"Resumed {lanes.resume(backend(), request.form['lane']).lane}.")


@routes.post("/lanes/limits")
def set_limits() -> ResponseReturnValue:
    limits = [text for text in request.form["limits"].split(" and ") if text.strip()]
    replace_all = "replace_all" in request.form
    change = lanes.set_limits(backend(), request.form["lane"], limits or None, replace_all)
    return done(f"{change.lane} {change.summary}.")
