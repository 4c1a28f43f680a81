"""The cron handler. App Engine's cron cannot go below a minute, so each request loops."""

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue
from msgspec.structs import asdict

from cron_service.auth import Authenticator
from paceline.base.access import Role
from paceline.pipeline import probe
from paceline.pipeline.dispatcher import LOOP_S, Dispatcher
from paceline.pipeline.services import Services


def blueprint(services: Services, authenticator: Authenticator) -> Blueprint:
    routes = Blueprint("cron", __name__)

    def require_admin(purpose: str) -> None:
        backend = authenticator.for_bearer()
        backend.require_role(Role.ADMIN)
        backend.require_unscoped(purpose)

    @routes.get("/cron/dispatch")
    def dispatch() -> ResponseReturnValue:
        # App Engine strips this header from outside requests. Elsewhere anyone could send it.
        from_cron = request.headers.get("X-Appengine-Cron") == "true"
        if not (from_cron and services.settings.on_app_engine):
            require_admin("run the dispatcher")
        seconds = request.args.get("seconds", LOOP_S, type=float)
        if not 0 < seconds <= LOOP_S:
            abort(400, f"seconds needs to be above 0 and at most {LOOP_S:g}")
        summary = Dispatcher(services).run(seconds)
        return asdict(summary), 500 if summary.failures else 200

    @routes.route("/cron/probe", methods=["GET", "POST"])
    def follow_probe() -> ResponseReturnValue:
        """For the deploy scripts. A POST sends the probe, and both say how far it has come."""
        require_admin("probe the pipeline")
        probe_id = request.args.get("id", "")
        if not (probe_id.isalnum() and len(probe_id) <= 64):
            abort(400, "id needs to be 1 to 64 letters and digits")
        if request.method == "POST":
            probe.send(services, probe_id)
        return {"awaited_from": probe.awaited_from(services, probe_id)}

    return routes
