"""Lists and cancels runs, which are the sends of files."""

from typing import Final

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, page
from paceline.operations import runs
from paceline.operations.notices import plural

_LATEST: Final = 50

routes = Blueprint("runs", __name__)


@routes.get("/runs")
def list_runs() -> str:
    return page("runs.html", runs=runs.list_runs(backend(), _LATEST))


@routes.post("/runs/cancel")
def cancel() -> ResponseReturnValue:
    return done(f"Cancelled {plural(runs.cancel_run(backend(), request.form['run']), 'job')}.")
