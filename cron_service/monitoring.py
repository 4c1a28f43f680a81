"""The health check and the Prometheus metrics."""

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue

from cron_service.auth import Authenticator
from paceline.base.errors import Unavailable
from paceline.jobs.status import is_stalled
from paceline.store.health import last_beat, work_is_untaken


def blueprint(authenticator: Authenticator) -> Blueprint:
    routes = Blueprint("monitoring", __name__)

    @routes.get("/health")
    def health() -> ResponseReturnValue:
        """Needs no token, so it names the fault and gives no details."""
        db, targets = (
            authenticator.backend.db,
            authenticator.backend.registry.deployed.targets.values(),
        )
        try:
            if db.read(lambda tx: is_stalled(last_beat(tx), tx.now)):
                return {"status": "the dispatcher has stalled"}, 503
            if db.read(work_is_untaken, [target.name for target in targets if not target.group]):
                return {"status": "jobs are due, and the function is not taking them"}, 503
        except Unavailable:
            return {"status": "the store is unavailable"}, 503
        return {"status": "ok"}

    @routes.get("/metrics")
    def metrics() -> Response:
        from cron_service.metrics import CONTENT_TYPE, exposition  # Slow, and often not needed.

        return Response(exposition(authenticator.for_bearer()), content_type=CONTENT_TYPE)

    return routes
