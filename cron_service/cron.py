"""The cron handler. App Engine's cron cannot go below a minute, so each request loops."""

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue
from msgspec.structs import asdict

from cron_service.auth import Authenticator
from paceline.base.access import Role
from paceline.pipeline.dispatcher import LOOP_S, Dispatcher
from paceline.pipeline.services import Services


def blueprint(services: Services, authenticator: Authenticator) -> Blueprint:
    routes = Blueprint("cron", __name__)

    @routes.get("/cron/dispatch")
    def dispatch() -> ResponseReturnValue:
        # App Engine strips this header from outside requests. Elsewhere anyone could send it.
        from_cron = request.headers.get("X-Appengine-Cron") == "true"
        if not (from_cron and services.settings.on_app_engine):
            backend = authenticator.for_bearer()
            backend.require_role(Role.ADMIN)
            backend.require_unscoped("run the dispatcher")
        seconds = request.args.get("seconds", LOOP_S, type=float)
        if not 0 < seconds <= LOOP_S:
            abort(400, f"seconds needs to be above 0 and at most {LOOP_S:g}")
        summary = Dispatcher(services).run(seconds)
        return asdict(summary), 500 if summary.failures else 200

    return routes
