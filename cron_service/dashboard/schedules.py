"""Schedules: the list, one schedule's history, and the forms that change them."""

import json
import re
from typing import Any, Final

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, form_payload, page
from paceline.operations import schedules
from paceline.schedules.cron import looks_like_cron

_PAGE: Final = 50

routes = Blueprint("schedules", __name__)


@routes.get("/schedules")
def list_schedules() -> str:
    found = schedules.list_schedules(backend(), _PAGE + 1, request.args.get("after", ""))
    after = found[_PAGE - 1].name if len(found) > _PAGE else None
    return page("schedules.html", schedules=found[:_PAGE], after=after)


@routes.get("/schedule")
def show_schedule() -> str:
    name, before = request.args["name"], request.args.get("before", type=int)
    runs = schedules.schedule_history(backend(), name, _PAGE + 1, before)
    older = runs[_PAGE - 1].number if len(runs) > _PAGE else None
    schedule = schedules.show_schedule(backend(), name)
    return page("schedule.html", schedule=schedule, runs=runs[:_PAGE], older=older)


@routes.post("/schedules/add")
def add() -> ResponseReturnValue:
    added = schedules.add_schedule(backend(), request.form["name"].strip(), _settings())
    return done(f"Added {added.name}: {added.when}.")


@routes.post("/schedules/change")
def change() -> ResponseReturnValue:
    changed = schedules.change_schedule(backend(), request.form["name"], _settings())
    return done(f"Changed {changed.name}: {changed.when}.")


@routes.post("/schedules/pause")
def pause() -> ResponseReturnValue:
    return done(f"Paused {schedules.pause_schedule(backend(), request.form['name']).name}.")


@routes.post("/schedules/resume")
def resume() -> ResponseReturnValue:
    return done(f"Resumed {schedules.resume_schedule(backend(), request.form['name']).name}.")


@routes.post("/schedules/run")
def run() -> ResponseReturnValue:
    fired = schedules.run_schedule(backend(), request.form["name"])
    return done(": ".join(filter(None, (fired.schedule, fired.state, fired.cause))))


@routes.post("/schedules/remove")
def remove() -> ResponseReturnValue:
    schedules.remove_schedule(backend(), request.form["name"])
    return done("Removed. Its history is kept.")


def _settings() -> dict[str, Any]:
    """A blank field is None, which means its default. A blank time leaves the timing as it is."""
    names = ("target", "timezone", "overlap", "missed", "description", "retry_gap", "gap")
    settings: dict[str, Any] = {name: request.form.get(name, "").strip() or None for name in names}
    retries = request.form.get("retries", "").strip()
    settings["retries"] = int(retries) if re.fullmatch(r"[0-9]{1,9}", retries) else retries or None
    first = (name.strip() for name in request.form.get("depends_on", "").split(","))
    settings["depends_on"] = list(filter(None, first)) or None
    if when := request.form.get("when", "").strip():
        settings["cron" if looks_like_cron(when) else "every"] = when
    return settings | {"payload": json.loads(form_payload())}
