"""Turns an `auth` table into a call's headers: Basic, or a token from OAuth2 or a hook."""

import base64
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, cast

import msgspec

from paceline.base import django_connections
from paceline.base.errors import ConfigError
from paceline.base.logs import EventLog
from paceline.base.modules import import_user_module
from paceline.calls.credentials import by_key
from paceline.calls.credentials.auth import Auth, fill
from paceline.calls.credentials.renewal import CredentialCache, CredentialError
from paceline.calls.http.action import HEADER_NAME
from paceline.calls.secrets import UsedSecrets

Authorizer = Callable[[UsedSecrets], dict[str, str]]

log = EventLog(__name__)


class AuthHeaders(NamedTuple):
    """Headers to send, and the values in them that replies must not show."""

    headers: dict[str, str]
    secrets: tuple[str, ...]

    @classmethod
    def bearer(cls, token: str) -> "AuthHeaders":
        return cls({"Authorization": f"Bearer {token}"}, (token,))


def authorizer(auth: Auth) -> Authorizer:
    """Returns the function that gives a call its headers.

    Targets with equal tables share one, because fetching a token may revoke the previous one.
    """
    return _shared(msgspec.json.encode(auth, order="sorted"))


@cache
def _shared(table: bytes) -> Authorizer:
    auth = msgspec.json.decode(table, type=Auth)
    return partial(_basic, auth) if auth.user else _Tokens(auth)


def _basic(auth: Auth, secrets: UsedSecrets) -> dict[str, str]:
    user = fill(auth.user, secrets.key, secrets.resolve)
    password = fill(auth.password, secrets.key, secrets.resolve)
    encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
    secrets.values += (password or user, encoded)
    return {"Authorization": f"Basic {encoded}"}


class _Tokens:
    """One cache of tokens per key."""

    def __init__(self, auth: Auth) -> None:
        self._auth = auth

    def __call__(self, secrets: UsedSecrets) -> dict[str, str]:
        key = secrets.key if self._auth.hook or self._auth.uses_key else ""
        granted = secrets.take(by_key.cached(key, self, partial(self._source, key)))
        secrets.values += granted.secrets
        return granted.headers

    def _source(self, key: str) -> CredentialCache[AuthHeaders]:
        if self._auth.hook:
            return CredentialCache(lambda: _ask_hook(self._auth.hook, key))
        from paceline.calls.credentials.oauth import OAuthGrant

        return CredentialCache(OAuthGrant(self._auth, key).fetch)


def find_hook(hook: str, folder: Path) -> Callable[[str], object]:
    """Imports the user's "module:function"."""
    module, _, name = hook.partition(":")
    try:
        function = getattr(import_user_module(module, folder), name, None)
    except ConfigError as error:
        # Code that ran and failed may have put a secret in its error.
        problem = f"importing {module} raised {type(error.__cause__).__name__}"
        raise CredentialError(problem if error.__cause__ else str(error)) from None
    if not callable(function):
        raise CredentialError(f"{module} has no function {name}")
    return cast("Callable[[str], object]", function)


def _ask_hook(hook: str, key: str) -> tuple[AuthHeaders, float | None]:
    """Returns the hook's headers and their lifetime. It runs on a thread that then ends."""
    function = find_hook(hook, Path(os.environ.get("PACELINE_FOLDER", ".")).resolve())
    try:
        answer = function(key)
    except (Exception, SystemExit) as error:
        log.bug("hook.crashed", hook=hook, key=key)
        raise CredentialError(f"the hook {hook} raised {type(error).__name__}") from None
    finally:
        django_connections.recycle(every=True)
    return _read_answer(hook, answer)


def _read_answer(hook: str, answer: object) -> tuple[AuthHeaders, float | None]:
    value, lifetime_s = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, None)
    if not (lifetime_s is None or (isinstance(lifetime_s, int | float) and lifetime_s > 0)):
        raise CredentialError(f"the hook {hook} needs to give a lifetime in seconds, above 0")
    if isinstance(value, str) and value.strip():
        return AuthHeaders.bearer(value.strip()), lifetime_s
    if isinstance(value, dict) and value and all(_is_header(*pair) for pair in value.items()):
        headers = {name.title(): text for name, text in value.items()}
        return AuthHeaders(headers, tuple(headers.values())), lifetime_s
    raise CredentialError(f"the hook {hook} returned neither a token nor a dict of headers")


def _is_header(name: object, value: object) -> bool:
    return isinstance(name, str) and isinstance(value, str) and bool(HEADER_NAME.fullmatch(name))
