"""Google's Secret Manager, by its REST API."""

import base64
import itertools
import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from paceline.base.forks import PerProcess
from paceline.calls.credentials import by_key
from paceline.calls.credentials.renewal import (
    FETCH_TIMEOUT_S,
    CredentialCache,
    CredentialError,
    SourceDown,
)

if TYPE_CHECKING:
    from requests import Response, Session

STAND_IN: Final = "PACELINE_SECRET_MANAGER_URL"
DEPLOYED: Final = "paceline-"
"""Starts the names of the secrets that the deploy script makes."""
CACHE_S: Final = 300.0
_ENDPOINT: Final = "https://secretmanager.googleapis.com"
_SCOPE: Final = "https://www.googleapis.com/auth/cloud-platform"
_REFUSALS: Final = {
    400: "the latest version of the secret {} is disabled or destroyed",
    403: "Secret Manager denies access to the secret {}",
    404: "Secret Manager has no secret {}",
}


class Version(NamedTuple):
    value: str
    number: str


def backs_environment() -> bool:
    """Whether unset variables are looked up here: on GCP, unless Pub/Sub is an emulator."""
    env = os.environ
    on_gcp = "K_SERVICE" in env or "GAE_ENV" in env
    return on_gcp and bool(env.get(STAND_IN) or not env.get("PUBSUB_EMULATOR_HOST"))


def latest(name: str, key: str = "") -> CredentialCache[str]:
    """Returns the process's cache of a secret's latest version. `key` is the secret's owner."""
    return by_key.cached(
        key,
        _url(name),
        lambda: CredentialCache(lambda: (read(name).value, CACHE_S), outlives_outages=True),
    )


def read(name: str) -> Version:
    """Fetches the latest version, bypassing the cache."""
    return _version(name, _request("GET", name, "/versions/latest:access"))


def newest(name: str) -> Version:
    """Like `read`, but sees a version that was added a moment ago.

    `latest` is only eventually consistent, while access by number is strongly so.
    """
    found = read(name)
    if not found.number.isdecimal():
        return found
    later = None
    for number in itertools.count(int(found.number) + 1):
        response = _request("GET", name, f"/versions/{number}:access")
        if response.status_code == 404:
            break
        later = response
        if not response.ok and response.status_code != 400:  # A destroyed one may have successors.
            break
    return found if later is None else _version(name, later)


def _version(name: str, response: "Response") -> Version:
    if response.status_code in _REFUSALS:
        raise CredentialError(_REFUSALS[response.status_code].format(name))
    try:
        found = response.json()
        data = base64.b64decode(found["payload"].get("data", ""))
    except (ValueError, LookupError, TypeError):
        raise _no_verdict(response, name) from None
    value = data.decode(errors="replace").strip()
    if not value or "\N{REPLACEMENT CHARACTER}" in value:
        raise CredentialError(f"the secret {name} is empty or is not text")
    return Version(value, found.get("name", "").rpartition("/")[2])


def supersede(name: str, spent: Version, value: str) -> None:
    """Adds a version. If the deploy made the secret, destroys an old one, since each is billed.

    That is the one before the spent one, which `latest` may go on naming for a while.
    """
    payload = {"payload": {"data": base64.b64encode(value.encode()).decode()}}
    response = _request("POST", name, ":addVersion", payload)
    if response.status_code == 403:
        raise CredentialError(f"adding a version to {name} needs the role secretVersionManager")
    if not response.ok:
        raise _no_verdict(response, name)
    if name.startswith(DEPLOYED) and spent.number.isdecimal() and int(spent.number) > 1:
        with suppress(SourceDown):
            _request("POST", name, f"/versions/{int(spent.number) - 1}:destroy", {})


def _no_verdict(response: "Response", name: str) -> SourceDown:
    return SourceDown(f"Secret Manager answers {response.status_code} for the secret {name}")


def _url(name: str) -> str:
    if not (project := os.environ.get("GOOGLE_CLOUD_PROJECT")):
        raise CredentialError(f"set GOOGLE_CLOUD_PROJECT to read the secret {name}")
    return f"{os.environ.get(STAND_IN) or _ENDPOINT}/v1/projects/{project}/secrets/{name}"


def _request(method: str, name: str, path: str, body: dict[str, Any] | None = None) -> "Response":
    from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError

    try:
        session = _sessions.get()(anonymous=bool(os.environ.get(STAND_IN)))
        return session.request(method, _url(name) + path, json=body, timeout=FETCH_TIMEOUT_S)
    except DefaultCredentialsError:
        raise CredentialError(
            f"reading the secret {name} needs `gcloud auth application-default login`"
        ) from None
    except (OSError, GoogleAuthError):
        raise SourceDown(f"Secret Manager cannot be reached for the secret {name}") from None


def _new_session(*, anonymous: bool) -> "Session":
    import google.auth
    from google.auth.credentials import AnonymousCredentials
    from google.auth.transport.requests import AuthorizedSession

    if anonymous:
        return AuthorizedSession(AnonymousCredentials())  # type: ignore[no-untyped-call]
    return AuthorizedSession(google.auth.default(scopes=[_SCOPE])[0])  # type: ignore[no-untyped-call]


_sessions: Final = PerProcess(lambda: cache(_new_session))
