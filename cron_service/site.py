"""What every host serves: the REST API, monitoring and the dashboard."""

from typing import Final

from flask import Flask, Response

from cron_service import api, dashboard, errors, monitoring
from cron_service.auth import Authenticator

MAX_REQUEST_BYTES: Final = 30_000_000
LOOPBACK_NAMES: Final = ("127.0.0.1", "localhost", "[::1]")
"""Refusing other host names stops a web page from reaching a local service by DNS rebinding."""
_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_site(authenticator: Authenticator, *, local: bool, https: bool) -> Flask:
    """A `local` one answers only to loopback's names. With `https`, its cookies are secure."""
    app = Flask(__name__, static_folder=None)
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        TRUSTED_HOSTS=list(LOOPBACK_NAMES) if local else None,
        DEPLOYED=https,
    )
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
