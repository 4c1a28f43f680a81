"""Turns any exception into a status and a message: a page for a browser, and otherwise JSON."""

from typing import Final

from flask import Response, current_app, g, jsonify, make_response, render_template, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, SecurityError

from paceline.base.errors import Forbidden, NotFound, PacelineError, Unavailable
from paceline.base.logs import EventLog

_STATUSES: Final = ((Forbidden, 403), (NotFound, 404), (Unavailable, 503), (PacelineError, 400))
_MOST_CHARACTERS: Final = 2000

log = EventLog(__name__)


def explain(error: Exception) -> Response:
    status, message = _describe(error)
    message = message[:_MOST_CHARACTERS].encode(errors="backslashreplace").decode()
    if _wants_a_page() and not isinstance(error, SecurityError):
        page = render_template(
            "error.html", status=status, message=message, backend=g.get("backend")
        )
        response = make_response(page)
    else:
        response = jsonify(error=message)
    response.status_code = status
    if isinstance(error, HTTPException):
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    return response


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestEntityTooLarge):
        return 413, f"the request is too large; the most is {request.max_content_length:,} bytes"
    if isinstance(error, SecurityError):
        if public_url := current_app.config.get("PUBLIC_URL"):
            return 400, f"this Paceline answers as {public_url}; have the proxy pass on Host"
        return 400, "a local Paceline answers only as localhost or 127.0.0.1"
    if isinstance(error, HTTPException):
        return error.code or 500, error.description or error.name
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return status, str(error)
    log.bug("request.failed", route=request.endpoint)
    return 500, "Paceline failed unexpectedly; the service's log has the details"


def _wants_a_page() -> bool:
    return not request.path.startswith("/api/") and "text/html" in request.headers.get("Accept", "")
