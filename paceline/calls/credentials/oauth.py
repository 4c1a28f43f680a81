"""OAuth2's client credentials and refresh token grants, on Authlib."""

import base64
import re
from collections.abc import Callable
from functools import partial
from typing import Any, Final
from urllib.parse import quote

import requests
from authlib.integrations.requests_client import OAuth2Session

from paceline.calls.credentials.auth import Auth, fill
from paceline.calls.credentials.auth_headers import AuthHeaders
from paceline.calls.credentials.refresh_token import RefreshToken
from paceline.calls.credentials.renewal import FETCH_TIMEOUT_S, CredentialError
from paceline.calls.secrets import UsedSecrets, mask

_ERROR_CODE: Final = re.compile(r"[a-z_]{1,40}")
_CLIENT_ERRORS: Final = ("invalid_client", "unauthorized_client")


class _ClientRefused(CredentialError):
    """The token endpoint did not accept the client's id and secret."""


class OAuthGrant:
    """Fetches one key's access tokens. Its CredentialCache runs one `fetch` at a time."""

    def __init__(self, auth: Auth, key: str) -> None:
        self._auth = auth
        self._key = key
        self._refresh = RefreshToken(auth.refresh_token, key) if auth.refresh_token else None
        self._percent_encodes = False

    def fetch(self) -> tuple[AuthHeaders, float | None]:
        secrets = UsedSecrets(self._key)
        try:
            token = self._request(secrets)
        except requests.exceptions.SSLError:
            raise CredentialError("TLS to the token endpoint failed") from None
        except OSError:
            raise CredentialError("the token endpoint cannot be reached") from None
        secrets.accept()
        granted = AuthHeaders.bearer(token["access_token"])
        return granted._replace(secrets=(*granted.secrets, *secrets.values)), _lifetime_s(token)

    def _request(self, secrets: UsedSecrets) -> dict[str, Any]:
        def text(template: str) -> str:
            return fill(template, self._key, secrets.resolve)

        auth = self._auth
        url = auth.url.fill({}, self._key, secrets.resolve)
        secret = text(auth.client_secret)
        secrets.values.append(secret)
        options: dict[str, Any] = {name: text(value) for name, value in auth.params.items()}
        options |= {"timeout": FETCH_TIMEOUT_S, "allow_redirects": False}
        with OAuth2Session(
            text(auth.client_id),
            secret or None,
            f"client_secret_{auth.client_auth or 'basic'}" if secret else "none",
            scope=text(auth.scope) or None,
        ) as session:
            pair = text(auth.client_id), secret
            session.register_client_auth_method(("client_secret_basic", partial(self._basic, pair)))
            for moment in ("access_token_response", "refresh_token_response"):
                session.register_compliance_hook(moment, partial(self._checked, secrets))
            if not self._refresh:
                options.setdefault("grant_type", "client_credentials")
                return self._ask(partial(session.fetch_token, url, **options), pair)
            with self._refresh.current(secrets) as current:
                refresh = partial(session.refresh_token, url, refresh_token=current, **options)
                token = self._ask(refresh, pair)
                if (successor := token["refresh_token"]) and isinstance(successor, str):
                    self._refresh.replace(successor)
        return token

    def _ask(self, request: Callable[[], Any], pair: tuple[str, str]) -> dict[str, Any]:
        """Tries both spellings of a Basic header, and remembers the one that works.

        OAuth2 says to percent-encode the id and secret in it, but many servers do not decode them.
        """
        try:
            return dict(request())
        except _ClientRefused:
            is_basic = pair[1] and self._auth.client_auth != "post"
            if not is_basic or all(quote(part, safe="") == part for part in pair):
                raise
        self._percent_encodes = not self._percent_encodes
        return dict(request())

    def _basic(
        self, pair: tuple[str, str], _client: Any, _method: str, url: str, headers: Any, body: Any
    ) -> tuple[str, Any, Any]:
        """Replaces Authlib's own, whose spelling depends on its version."""
        text = ":".join(quote(part, safe="") if self._percent_encodes else part for part in pair)
        headers["Authorization"] = f"Basic {base64.b64encode(text.encode()).decode()}"
        return url, headers, body

    def _checked(self, secrets: UsedSecrets, reply: requests.Response) -> requests.Response:
        """Raises for a reply with no token, before Authlib can: its errors may quote a secret."""
        try:
            answer = dict(reply.json())
        except (ValueError, TypeError):
            answer = {}
        token = answer.get("access_token")
        if reply.status_code < 300 and token and isinstance(token, str) and "error" not in answer:
            return reply
        if reply.status_code < 500:
            secrets.reject()  # The client secret may have been rotated.
        code = mask(str(answer.get("error", "")).encode(errors="replace"), secrets.values).decode()
        detail = code if _ERROR_CODE.fullmatch(code) else "with no token"
        if self._refresh and code == "invalid_grant":
            detail += f": {self._refresh.remedy()}"
        if code in _CLIENT_ERRORS and self._auth.client_secret and not self._auth.client_auth:
            detail += ': check client_id and client_secret, or try client_auth = "post"'
        refused = code in _CLIENT_ERRORS or (reply.status_code == 401 and code != "invalid_grant")
        kind = _ClientRefused if refused else CredentialError
        raise kind(f"the token endpoint answers {reply.status_code} {detail}")


def _lifetime_s(token: dict[str, Any]) -> float | None:
    try:
        lifetime_s = float(token["expires_in"])
    except (KeyError, TypeError, ValueError):
        return None
    return lifetime_s if lifetime_s > 0 else None
