"""Builds the Flask application of `paceline serve`: the site, its probes and its public URL."""

from typing import Any, Final
from urllib.parse import urlsplit

from flask import Flask, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import SecurityError
from werkzeug.sansio.utils import host_is_trusted

from cron_service.auth import Authenticator
from cron_service.site import LOOPBACK_NAMES, create_site
from paceline.base.errors import Forbidden
from paceline.engine.replica import ReplicaEngine
from paceline.operations.local_backend import LocalBackend

_PROBES: Final = ("/livez", "/readyz", "/health", "/metrics")
"""Load balancers and Prometheus ask for these at a replica's own address."""


def create_app(
    backend: LocalBackend, engine: ReplicaEngine, token: str | None, public_url: str, local: bool
) -> Flask:
    """`public_url` is blank, or an origin as browsers write it. `local` means bound to loopback."""
    https = public_url.startswith("https:")
    app = create_site(Authenticator(backend, token), local=local and not public_url, https=https)

    @app.get("/livez")
    def live() -> ResponseReturnValue:
        return {"status": "ok"} if engine.is_alive else ({"status": "the engine has stopped"}, 503)

    @app.get("/readyz")
    def ready() -> ResponseReturnValue:
        return ({"status": why}, 503) if (why := engine.unready_because) else {"status": "ok"}

    if public_url:
        _answer_as(app, public_url)
    return app


def _answer_as(app: Flask, public_url: str) -> None:
    """Has the site see each request as the browser made it, whatever the proxy has changed.

    No X-Forwarded header is read, since whoever can reach the port could forge it.
    """
    public, inner = urlsplit(public_url), app.wsgi_app
    names = [public.netloc, *LOOPBACK_NAMES]
    app.config["PUBLIC_URL"] = public_url

    def as_public(environ: dict[str, Any], start_response: Any) -> Any:
        environ["paceline.host"] = environ.get("HTTP_HOST", "")
        environ.update({"HTTP_HOST": public.netloc, "wsgi.url_scheme": public.scheme})
        return inner(environ, start_response)

    app.wsgi_app = as_public  # type: ignore[method-assign]

    @app.before_request
    def check_names() -> None:
        if not (
            request.path in _PROBES or host_is_trusted(request.environ["paceline.host"], names)
        ):
            raise SecurityError
        # The dashboard's own check cannot know the scheme, so it would pass a page sent over HTTP.
        posting = request.blueprint == "dashboard" and request.method == "POST"
        if posting and request.headers.get("Origin", public_url) != public_url:
            raise Forbidden("another site may not post to the dashboard")
