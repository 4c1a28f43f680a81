"""Worker groups: who is alive, and what each is running."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from msgspec import Raw

from cron_service.dashboard.session import backend, done, form_payload, page
from paceline.base.access import Role
from paceline.operations import jobs, workers

routes = Blueprint("workers", __name__)


@routes.get("/workers")
def list_groups() -> str:
    groups, alerts = workers.list_groups(backend()), workers.list_alerts(backend())
    return page(
        "workers.html", groups=groups, alerts=alerts, replicas=workers.list_replicas(backend())
    )


@routes.post("/workers/run")
def run_task() -> ResponseReturnValue:
    backend().require_role(Role.ADMIN)
    receipt = jobs.submit_job(backend(), request.form["target"], Raw(form_payload()))
    return done(f"Submitted {receipt.target} as the job {receipt.id}.")
