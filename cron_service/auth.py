"""Authenticates requests, by a bearer token or the dashboard's cookie."""

import hmac
import time

from flask import request
from msgspec import Struct, field
from msgspec.structs import replace
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from paceline.base.access import OWNER, Access, dashboard_key
from paceline.operations.local_backend import LocalBackend
from paceline.store import tokens


class Authenticator(Struct, frozen=True):
    """Turns a token into a backend that is limited to that token's role and scope.

    Request threads share it. A valid token is cached for `tokens.TRUSTED_S`, with no lock, since a
    race only repeats a lookup.
    """

    backend: LocalBackend
    owners_token: str | None
    _trusted: dict[str, tuple[Access, float]] = field(default_factory=dict)

    def for_bearer(self) -> LocalBackend:
        """The backend for the request's `Authorization` header. Raises 401 without a valid one."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (access := self._access_of(token.strip())):
            is_gone = request.environ.get("waitress.client_disconnected", lambda: False)
            return replace(self.backend, access=access, caller_is_gone=is_gone)
        raise Unauthorized(
            "a valid token is needed, as 'Authorization: Bearer TOKEN'",
            www_authenticate=WWWAuthenticate("Bearer"),
        )

    def for_browser(self, token: str) -> LocalBackend | None:
        """The backend for a cookie's value, or None if it is not valid."""
        if self.owners_token and same(token, dashboard_key(self.owners_token)):
            return self.backend
        access = self._access_of(token)
        return replace(self.backend, access=access) if access else None

    def sign_in(self, token: str) -> str | None:
        """Returns what the browser should keep in its cookie, or None if `token` is not valid."""
        owners = self.owners_token
        if owners and same(token, owners):
            return dashboard_key(owners)
        if self.for_browser(token):
            return token
        if owners and self.backend.db.write(tokens.spend_link_key, token):
            return dashboard_key(owners)
        return None

    def _access_of(self, token: str) -> Access | None:
        if self.owners_token and same(token, self.owners_token):
            return OWNER
        now = time.monotonic()
        if (known := self._trusted.get(token)) and now < known[1]:
            return known[0]
        access = self.backend.db.read(tokens.access_of, token) if token else None
        if access:
            self._trusted[token] = access, now + tokens.TRUSTED_S
        return access


def same(given: str, secret: str) -> bool:
    """Compares in constant time, so that timing does not reveal the secret."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
