"""Builds the Flask application: the cron handler, REST API, monitoring and dashboard."""

from typing import Final

from flask import Flask, Response

from cron_service import api, cron, dashboard, errors, monitoring
from cron_service.auth import Authenticator
from paceline.operations.local_backend import LocalBackend
from paceline.operations.waker import Waker
from paceline.pipeline.services import Services
from paceline.store.jobs.insert import SharedIntake

MAX_REQUEST_BYTES: Final = 30_000_000
_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_app(services: Services) -> Flask:
    settings = services.settings
    deployed = settings.on_gcp or settings.on_app_engine
    app = Flask(__name__, static_folder=None)
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        # Refusing other host names stops a web page from reaching it by DNS rebinding.
        TRUSTED_HOSTS=None if deployed else ["127.0.0.1", "localhost", "[::1]"],
        DEPLOYED=deployed,
    )
    waker = Waker(lambda: services.broker.wake_dispatcher())
    backend = LocalBackend(services.db, services.registry, waker, intake=SharedIntake(services.db))
    authenticator = Authenticator(backend, settings.token)
    app.register_blueprint(cron.blueprint(services, authenticator))
    app.register_blueprint(api.blueprint(authenticator))
    app.register_blueprint(monitoring.blueprint(authenticator))
    app.register_blueprint(dashboard.blueprint(authenticator))
    app.register_error_handler(Exception, errors.explain)
    app.after_request(_protect)
    return app


def _protect(response: Response) -> Response:
    response.headers.extend(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
