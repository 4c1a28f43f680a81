"""Stands in for App Engine cron: a request every minute, each overlapping the next."""

import http.client
import threading
from contextlib import closing, suppress
from typing import Final

_EVERY_S: Final = 60.0
_GIVE_UP_S: Final = 120.0


class CronClock:
    """One thread keeps time, and starts another for each request. Any thread may call it."""

    def __init__(self, port: int, token: str) -> None:
        self._port = port
        self._token = token
        self._wake = threading.Event()
        self._stopped = False
        threading.Thread(target=self._run, daemon=True).start()

    def tick_now(self) -> None:
        """For a service that has just restarted, and so has no request running."""
        self._wake.set()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def _run(self) -> None:
        while not self._stopped:
            threading.Thread(target=self._request, daemon=True).start()
            self._wake.wait(_EVERY_S)
            self._wake.clear()

    def _request(self) -> None:
        # The service logs its own failures, and the stack notices if it dies.
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=_GIVE_UP_S)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            headers = {"Authorization": f"Bearer {self._token}"}
            connection.request("GET", "/cron/dispatch", headers=headers)
            connection.getresponse().read()
