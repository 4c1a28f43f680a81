"""Jobs by state, one job's timeline, and the dead letters."""

from typing import Any, Final

import msgspec
from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from msgspec.structs import replace
from werkzeug.datastructures import MultiDict

from cron_service.dashboard.session import backend, done, page
from paceline.base.errors import InputError
from paceline.jobs.lifecycle import State
from paceline.jobs.records import JobFilter
from paceline.operations import jobs
from paceline.operations.notices import plural

_PAGE: Final = 50
_FILTERS: Final = ("state", "id", "target", "lane", "run", "cause")

routes = Blueprint("jobs", __name__)


@routes.get("/jobs")
def list_jobs() -> str:
    given, before = _given(request.args), request.args.get("before", type=int)
    wanted = _filter(given)
    found = jobs.list_jobs(backend(), wanted, _PAGE, before)
    has_older = found and jobs.list_jobs(backend(), wanted, 1, found[-1].seq)
    counts = None
    if not (wanted.ids or wanted.cause):
        counts = jobs.count_jobs(backend(), wanted.targets, wanted.lane, wanted.run)
    return page(
        "jobs.html",
        jobs=found,
        older=found[-1].seq if has_older else None,
        before=before,
        given=given,
        counts=counts,
        states=list(State),
    )


@routes.get("/job")
def show_job() -> str:
    args = request.args
    detail = jobs.show_job(backend(), args["id"], args.get("target"), args.get("before", type=int))
    return page("job.html", job=detail.job, calls=detail.calls)


@routes.get("/dead")
def dead_letters() -> str:
    given = _given(request.args)
    causes = jobs.list_causes(backend(), replace(_filter(given), state=State.DEAD))
    return page("dead.html", causes=causes, given=given)


@routes.post("/jobs/replay")
def replay() -> ResponseReturnValue:
    count = jobs.replay(backend(), _filter(_given(request.form)), "all" in request.form)
    return done(f"Replayed {plural(count, 'job')}.")


@routes.post("/jobs/cancel")
def cancel() -> ResponseReturnValue:
    count = jobs.cancel(backend(), _filter(_given(request.form)), "all" in request.form)
    return done(f"Cancelled {plural(count, 'job')}.")


def _given(values: MultiDict[str, str]) -> dict[str, str]:
    return {name: values[name] for name in _FILTERS if values.get(name)}


def _filter(given: dict[str, str]) -> JobFilter:
    fields: dict[str, Any] = dict(given)
    for name in {"id", "target"} & fields.keys():
        fields[f"{name}s"] = [fields.pop(name)]
    try:
        return msgspec.convert(fields, JobFilter)
    except msgspec.ValidationError as error:
        raise InputError(f"the filter cannot be read: {error}") from None
