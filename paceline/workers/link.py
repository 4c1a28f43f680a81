"""Connects a worker to its service: PACELINE_URL, or else the `up` or `serve` of its folder."""

import threading
from contextlib import closing, suppress
from typing import Any, Final

from paceline.base.access import Access, Role
from paceline.base.errors import NotFound, Unavailable
from paceline.base.timings import LEASE_S
from paceline.config.settings import Settings
from paceline.jobs.membership import local_token_name
from paceline.operations import running
from paceline.operations.http_backend import HttpBackend
from paceline.operations.operation import Backend, Operation
from paceline.store import tokens
from paceline.store.database import Database

_TIMEOUT_S: Final = 2 * LEASE_S
"""For requests that claim or report. They may be large, and may wait for the store's locks."""
_QUICK_TIMEOUT_S: Final = LEASE_S / 4
"""For heartbeats and renewals, so that there is time to try again on a new connection."""


class LocalToken:
    """A token that a worker creates in the store on first use. A lock lets threads share it."""

    def __init__(self, settings: Settings, group: str, worker: str) -> None:
        self._settings = settings
        self._access = Access(Role.SUBMITTER, groups=(group,))
        self._name = local_token_name(group, worker)
        self._token: str | None = None
        self._lock = threading.Lock()

    def get(self) -> str:
        with self._lock:
            if self._token is None:
                with closing(Database(self._settings.store_url())) as db:
                    self._token = db.write(tokens.create, self._name, self._access)
            return self._token

    def revoke(self) -> None:
        if self._token:
            store = Database(self._settings.store_url())
            with suppress(NotFound, Unavailable), closing(store):
                store.write(tokens.revoke, self._name)


class LocalLink:
    """A backend for the folder's `paceline up`, which looks its port up again after a failure.

    Threads share it without a lock: if two reconnect at once, either connection will do.
    """

    local: Final = None
    """The store belongs to `up`, which is reached over HTTP."""

    def __init__(self, settings: Settings, token: LocalToken, timeout_s: float) -> None:
        self._settings = settings
        self._token = token
        self._timeout_s = timeout_s
        self._backend: HttpBackend | None = None

    def perform(
        self, operation: Operation[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        try:
            return (self._backend or self._find()).perform(operation, args, kwargs)
        except Unavailable:
            self._backend = None
            raise

    def close(self) -> None:
        self._token.revoke()
        if self._backend:
            self._backend.close()

    def _find(self) -> HttpBackend:
        running.check_same_store(self._settings)
        if (up := running.find(self._settings.folder)) is None:
            raise Unavailable(
                f"no `paceline serve` or `up` is running in {self._settings.folder}; start one, "
                "or set PACELINE_URL and PACELINE_TOKEN for a deployment"
            )
        self._backend = backend = HttpBackend(up.url, self._token.get(), self._timeout_s)
        return backend


def links(settings: Settings, group: str, worker: str) -> list[Backend]:
    """Returns two backends with separate connections: for claims, and for heartbeats."""
    timeouts = _TIMEOUT_S, _QUICK_TIMEOUT_S
    if settings.service_url:
        return [HttpBackend(settings.service_url, settings.token, each) for each in timeouts]
    token = LocalToken(settings, group, worker)
    return [LocalLink(settings, token, each) for each in timeouts]
