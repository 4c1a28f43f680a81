"""Runs, which are the sends of files and the fetches: their list, results and cancelling."""

import tempfile
from pathlib import Path
from typing import Final

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from cron_service.dashboard.session import backend, done, page
from paceline.base.errors import InputError
from paceline.jobs.records import JobFilter
from paceline.operations import jobs, runs
from paceline.operations.run_figures import fetch_of, figures

_LATEST: Final = 50
_MOST: Final = 950
_MOST_DOWNLOADED_ROWS: Final = 50_000
_MOST_DOWNLOADED_BYTES: Final = 30_000_000
"""App Engine sends no response over 32 MB."""
_FORMATS: Final = {"csv": "text/csv", "jsonl": "application/jsonl"}

routes = Blueprint("runs", __name__)


@routes.get("/runs")
def list_runs() -> str:
    limit = min(_MOST, max(1, request.args.get("limit", _LATEST, type=int)))
    found = runs.list_runs(backend(), limit + 1)
    return page(
        "runs.html",
        runs=[(run, figures(backend(), run), fetch_of(backend(), run)) for run in found[:limit]],
        most_downloaded=_MOST_DOWNLOADED_ROWS,
        has_older=len(found) > limit,
        more=limit + _LATEST if limit < _MOST else None,
    )


@routes.get("/runs/results")
def download() -> Response:
    """The file that `paceline results` writes."""
    from paceline.cli.results import export  # Slow to import, and seldom needed.

    run, suffix = runs.get_run(backend(), request.args["run"]), request.args["format"]
    if suffix not in _FORMATS:
        raise InputError(f"the format needs to be {' or '.join(_FORMATS)}")
    too_large = InputError(
        f"these results are too large for a page; use `paceline results {run.id}`"
    )
    if run.total > _MOST_DOWNLOADED_ROWS:
        raise too_large
    with tempfile.TemporaryDirectory() as scratch:
        export(backend(), run, file := Path(scratch, f"results-{run.id}.{suffix}"))
        if file.stat().st_size > _MOST_DOWNLOADED_BYTES:
            raise too_large
        headers = {"Content-Disposition": f"attachment; filename={file.name}"}
        return Response(file.read_bytes(), mimetype=_FORMATS[suffix], headers=headers)


@routes.post("/runs/cancel")
def cancel() -> ResponseReturnValue:
    run = request.form["run"]
    return done(
        jobs.describe_cancel(backend(), JobFilter(run=run), runs.cancel_run(backend(), run))
    )
