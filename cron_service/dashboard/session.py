"""What all pages share: signing in with a cookie, CSRF checks, rendering and reading forms."""

from typing import Final
from urllib.parse import urlsplit

from flask import Blueprint, abort, current_app, g, jsonify, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug import Response

from cron_service.auth import Authenticator, same
from paceline.base.access import derive
from paceline.base.errors import Forbidden
from paceline.jobs import payloads
from paceline.operations.local_backend import LocalBackend

_OPEN: Final = ("dashboard.static", "dashboard.sign_in")
_SESSION_S: Final = 7 * 86400


def backend() -> LocalBackend:
    """The backend of whoever is signed in for this request."""
    signed_in: LocalBackend = g.backend
    return signed_in


def page(template: str, **values: object) -> str:
    return render_template(template, backend=backend(), **values)


def done(message: str) -> Response:
    """Answers a form: with a message for the page's script, or else by redirecting back."""
    if request.accept_mimetypes.best == "application/json":
        return jsonify(message=message)
    came_from = request.referrer or ""
    return redirect(came_from if _is_ours(came_from) else "/", 303)


def csrf_token() -> str:
    return derive(request.cookies.get(_cookie(), ""), "csrf")


def add_routes(routes: Blueprint, authenticator: Authenticator) -> None:
    @routes.before_request
    def admit() -> ResponseReturnValue | None:
        posting = request.method == "POST"
        if posting and not _is_ours(request.headers.get("Origin", request.host_url)):
            raise Forbidden("another site may not post to the dashboard")
        if request.endpoint in _OPEN:
            return None
        if (signed_in := authenticator.for_browser(request.cookies.get(_cookie(), ""))) is None:
            if request.endpoint == "dashboard.sign_out":  # Its token was revoked meanwhile.
                return render_template("signin.html", back="/"), 401
            if posting:
                abort(401, "sign in first")
            return render_template("signin.html", back=request.full_path.rstrip("?")), 401
        g.backend = signed_in
        if posting and not same(request.form.get("csrf", ""), csrf_token()):
            raise Forbidden("the form is out of date; reload the page and try again")
        return None

    @routes.route("/signin", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        if request.method != "POST":
            return render_template("signin.html", back="/")
        token, back = request.form.get("token", "").strip(), request.form.get("back", "/")
        # The whole link may be pasted in place of its key.
        if (kept := authenticator.sign_in(token.rpartition("/signin#")[2])) is None:
            return render_template("signin.html", back=back, refused=True), 401
        within = back.isprintable() and back.startswith("/") and back[1:2] not in ("/", "\\")
        response = redirect(back if within else "/", 303)
        secure = current_app.config["DEPLOYED"]
        response.set_cookie(
            _cookie(), kept, _SESSION_S, secure=secure, httponly=True, samesite="Lax"
        )
        return response

    @routes.post("/signout")
    def sign_out() -> ResponseReturnValue:
        response = redirect("/signin", 303)
        response.delete_cookie(_cookie(), secure=current_app.config["DEPLOYED"])
        return response


def _cookie() -> str:
    # Browsers share a host's cookies among its ports, and each `paceline up` has its own key.
    return f"paceline{urlsplit(request.host_url).port or ''}"


def _is_ours(url: str) -> bool:
    """Whether the URL has this host. App Engine ends TLS before us, so the scheme is ignored."""
    return url.split("/")[1:3] == ["", request.host]


def form_payload() -> bytes:
    """The form's `payload`, checked to be JSON. A blank one is an empty object."""
    text = (request.form.get("payload", "").strip() or "{}").encode()
    payloads.decode_written(text)
    return text
