"""Worker groups: who is alive, and what each is running."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from msgspec import Raw

from cron_service.dashboard import forms
from cron_service.dashboard.session import done, page, site
from paceline.base.access import Role
from paceline.operations import jobs, workers

routes = Blueprint("workers", __name__)


@routes.get("/workers")
def list_groups() -> str:
    groups, alerts = workers.list_groups(site()), workers.list_alerts(site())
    return page("workers.html", groups=groups, alerts=alerts)


@routes.post("/workers/run")
def run_task() -> ResponseReturnValue:
    site().require_role(Role.ADMIN)
    receipt = jobs.submit_job(site(), request.form["target"], Raw(forms.payload()))
    return done(f"Submitted {receipt.target} as the job {receipt.id}.")
