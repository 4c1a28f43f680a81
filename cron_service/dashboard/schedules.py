"""Schedules: the list, one schedule's history, and the forms that change them."""

import json
import re
from typing import Any, Final

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, form_payload, page
from paceline.base.access import Role
from paceline.base.errors import InputError
from paceline.operations import lanes, schedules
from paceline.schedules.config import TIMING_KEYS
from paceline.schedules.cron import looks_like_cron

_PAGE: Final = 50

routes = Blueprint("schedules", __name__)


@routes.get("/schedules")
def list_schedules() -> str:
    found = schedules.list_schedules(backend(), _PAGE + 1, request.args.get("after", ""))
    after = found[_PAGE - 1].name if len(found) > _PAGE else None
    return page("schedules.html", schedules=found[:_PAGE], after=after, stranded=_stranded())


@routes.get("/schedule")
def show_schedule() -> str:
    name, before = request.args["name"], request.args.get("before", type=int)
    runs = schedules.schedule_history(backend(), name, _PAGE + 1, before)
    older = runs[_PAGE - 1].number if len(runs) > _PAGE else None
    schedule = schedules.show_schedule(backend(), name)
    return page(
        "schedule.html",
        schedule=schedule,
        runs=runs[:_PAGE],
        older=older,
        stranded=_stranded(),
        dependents=schedules.dependents(backend(), name),
    )


@routes.post("/schedules/add")
def add() -> ResponseReturnValue:
    settings = _settings()
    if not settings.keys() & TIMING_KEYS:
        raise InputError("say when it should run, or choose the timing 'Only when asked'")
    added = schedules.add_schedule(backend(), request.form["name"].strip(), settings)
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


def _stranded() -> dict[str, str]:
    return lanes.stranded_schedules(backend(), backend().visible_targets)


def _settings() -> dict[str, Any]:
    """A blank field is None, which means its default. A blank time leaves the timing as it is."""
    backend().require_role(Role.ADMIN)  # Before any complaint about the fields.
    names = ("target", "timezone", "overlap", "missed", "description", "key")
    settings: dict[str, Any] = {
        name: request.form.get(name, "").strip() or None
        for name in (*names, "grace", "retry_gap", "gap")
    }
    if not settings["target"]:
        raise InputError("choose a target")
    for name in ("retries", "priority"):
        number = request.form.get(name, "").strip()
        settings[name] = int(number) if re.fullmatch(r"-?[0-9]{1,9}", number) else number or None
    settings["enabled"] = request.form.get("enabled") != "no"
    first = (name.strip() for name in request.form.get("depends_on", "").split(","))
    settings["depends_on"] = list(filter(None, first)) or None
    when, timing = request.form.get("when", "").strip(), request.form.get("timing")
    if timing == "on_demand":
        if when:
            raise InputError("it runs only when asked; clear its time, or choose another timing")
        settings["on_demand"] = True
    elif when:
        dialect = "cron" if looks_like_cron(when) else "every"
        settings[timing if timing == "year_first" else dialect] = when
    return settings | {"payload": json.loads(form_payload())}
