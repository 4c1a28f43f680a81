"""The front page: is it healthy, and when will it finish?"""

from typing import Final

from flask import Blueprint, current_app, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, page
from paceline.operations import lanes, workers
from paceline.operations.notices import beyond_status, is_undelivered, notices, verdict

_PAGE: Final = 50
_FEW: Final = 12
"""With more busy lanes than this, only the troubled ones get cards."""

routes = Blueprint("lanes", __name__)


@routes.get("/")
def overview() -> str:
    lane, target = (request.args.get(name, "").strip() or None for name in ("lane", "target"))
    offset = max(0, request.args.get("offset", 0, type=int))
    status = lanes.get_status(backend(), None, lane, target, _PAGE, offset=offset)
    if is_undelivered(status):
        status = lanes.without_forecasts(status)
    one = len(status.lanes) == 1 and lane
    busy = [each for each in status.lanes if one or each.busy or each.paused]
    # Backlogs change all the time, so cards in their order would keep changing places.
    busy.sort(key=lambda each: (not each.hold, not each.trouble, each.name))
    troubled = [each for each in busy if each.hold or each.trouble or each.paused]
    cards = busy if len(busy) <= _FEW else troubled
    whole = lanes.get_status(backend(), None, lane, target, _PAGE) if offset else status
    alerts = [] if backend().access.key else beyond_status(workers.list_alerts(backend()))
    return page(
        "overview.html",
        status=status,
        banner=verdict(whole, len(alerts)),
        alerts=alerts,
        notices=notices(status, local=not current_app.config["DEPLOYED"]),
        cards=cards,
        flowing=[each for each in busy if each not in cards],
        targets=[]
        if lane
        else [t for t in lanes.list_targets(backend()) if target in (None, t.name)],
        offset=offset,
        page_size=_PAGE,
        idle=[each for each in status.lanes if each not in busy],
        within={"lane": lane, "target": target},
    )


@routes.post("/lanes/pause")
def pause() -> ResponseReturnValue:
    return _report(lanes.pause(backend(), request.form["lane"]), "is paused")


@routes.post("/lanes/resume")
def resume() -> ResponseReturnValue:
    return _report(*lanes.resume_and_watch(backend(), request.form["lane"]))


@routes.post("/lanes/limits")
def set_limits() -> ResponseReturnValue:
    limits = [text for text in request.form["limits"].split(" and ") if text.strip()]
    replace_all = "replace_all" in request.form
    change = lanes.set_limits(backend(), request.form["lane"], limits or None, replace_all)
    return _report(change, change.summary)


def _report(change: lanes.LaneChange, words: str) -> ResponseReturnValue:
    return done(change.sentence(words))
