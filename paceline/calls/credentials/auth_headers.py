"""Turns an `auth` table into the headers of a call."""

import base64
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import msgspec

from paceline.calls.credentials.auth import Auth, fill
from paceline.calls.credentials.renewal import Renewing
from paceline.calls.secrets import UsedSecrets

Authorizer = Callable[[UsedSecrets], dict[str, str]]


class AuthHeaders(NamedTuple):
    headers: dict[str, str]
    secrets: tuple[str, ...]

    @classmethod
    def bearer(cls, token: str) -> "AuthHeaders":
        return cls({"Authorization": f"Bearer {token}"}, (token,))


def authorizer(auth: Auth) -> Authorizer:
    """Targets with the same table share their tokens, since a new one may revoke the last."""
    return _shared(msgspec.json.encode(auth, order="sorted"))


@cache
def _shared(table: bytes) -> Authorizer:
    auth = msgspec.json.decode(table, type=Auth)
    return _Basic(auth) if auth.user else _Tokens(auth)


class _Basic:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth

    def __call__(self, wallet: UsedSecrets) -> dict[str, str]:
        user = fill(self._auth.user, wallet.key, wallet.resolve)
        password = fill(self._auth.password, wallet.key, wallet.resolve)
        encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
        wallet.values += (password or user, encoded)
        return {"Authorization": f"Basic {encoded}"}


class _Tokens:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._by_key: dict[str, Renewing[AuthHeaders]] = {}

    def __call__(self, wallet: UsedSecrets) -> dict[str, str]:
        key = wallet.key if self._auth.hook or self._auth.uses_key else ""
        renewing = self._by_key.get(key) or self._by_key.setdefault(key, self._source(key))
        granted = wallet.take(renewing)
        wallet.values += granted.secrets
        return granted.headers

    def _source(self, key: str) -> Renewing[AuthHeaders]:
        if self._auth.hook:
            from paceline.calls.credentials.hook import ask_hook

            return Renewing(lambda: ask_hook(self._auth.hook, key))
        from paceline.calls.credentials.oauth import OAuthGrant

        return Renewing(OAuthGrant(self._auth, key).fetch)
