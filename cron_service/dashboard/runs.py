"""Lists and cancels runs, which are the sends of files."""

from typing import Final

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, page
from paceline.jobs.records import JobFilter
from paceline.operations import jobs, runs
from paceline.operations.run_figures import fetch_of, figures

_LATEST: Final = 50
_MOST: Final = 950

routes = Blueprint("runs", __name__)


@routes.get("/runs")
def list_runs() -> str:
    limit = min(_MOST, max(1, request.args.get("limit", _LATEST, type=int)))
    found = runs.list_runs(backend(), limit + 1)
    return page(
        "runs.html",
        runs=[(run, figures(backend(), run), fetch_of(backend(), run)) for run in found[:limit]],
        has_older=len(found) > limit,
        more=limit + _LATEST if limit < _MOST else None,
    )


@routes.post("/runs/cancel")
def cancel() -> ResponseReturnValue:
    run = request.form["run"]
    return done(
        jobs.describe_cancel(backend(), JobFilter(run=run), runs.cancel_run(backend(), run))
    )
