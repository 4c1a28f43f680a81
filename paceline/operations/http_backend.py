"""Carries out operations on a service, through its REST API."""

from decimal import Decimal
from functools import partial
from http import HTTPStatus
from typing import Any, Final
from urllib.parse import urlsplit

import msgspec
import requests
from urllib3.exceptions import ProtocolError

from paceline.base import tracing
from paceline.base.errors import ConfigError, Forbidden, InputError, NotFound, Unavailable
from paceline.base.forks import PerProcess
from paceline.jobs import payloads
from paceline.operations.decoding import decode
from paceline.operations.local_backend import UNSTORABLE
from paceline.operations.operation import Operation

_CONNECT_TIMEOUT_S: Final = 10
_REPEATS: Final = 2
_LOOPBACK: Final = ("127.0.0.1", "localhost", "::1")
_ERRORS: Final = {400: InputError, 401: Forbidden, 403: Forbidden, 404: NotFound, 413: InputError}


class HttpBackend:
    local: Final = None

    def __init__(self, url: str, token: str | None, timeout_s: float = 300) -> None:
        self._timeouts = (min(_CONNECT_TIMEOUT_S, timeout_s), timeout_s)
        self.url = url.rstrip("/")
        address = urlsplit(url)
        on_loopback = address.scheme == "http" and address.hostname in _LOOPBACK
        if address.scheme != "https" and not on_loopback:
            raise ConfigError(
                f"PACELINE_URL: expected https://…, or http on loopback; found {url!r}"
            )
        if not token:
            raise ConfigError(f"set PACELINE_TOKEN to use the service at {self.url}")
        if not (token.isascii() and token.strip().isprintable()):
            raise ConfigError("PACELINE_TOKEN holds a character that no token has")
        self._session = PerProcess(partial(_open_session, token.strip()))
        # Settled once, since `requests` would otherwise search the environment on every call.
        self._environment = requests.Session().merge_environment_settings(url, {}, None, None, None)

    def perform(
        self, operation: Operation[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        session = self._session.get()
        arguments = operation.to_request(args, kwargs)
        headers = tracing.to_headers(tracing.current())
        request = requests.Request(operation.method, self.url + operation.path, headers)
        try:
            if operation.method == "GET":
                request.params = msgspec.to_builtins(arguments)
            else:
                request.data = payloads.encode(arguments)
                request.headers["Content-Type"] = "application/json"
            prepared = session.prepare_request(request)
        except UnicodeEncodeError:
            raise InputError(UNSTORABLE) from None
        try:
            response = self._send(session, prepared, operation.repeatable(arguments))
        except requests.RequestException as error:
            raise Unavailable(f"cannot reach {self.url} ({type(error).__name__})") from None
        try:
            if response.status_code == 200:
                return decode(response.content, operation.response_type, Decimal)
            problem = response.json()["error"]
        except (ValueError, KeyError, TypeError, msgspec.DecodeError):
            unexpected = (
                f"{self.url} answered HTTP {response.status_code}, and not as Paceline does"
            )
            raise Unavailable(unexpected) from None
        raise _ERRORS.get(response.status_code, Unavailable)(problem)

    def _send(
        self, session: requests.Session, request: requests.PreparedRequest, repeatable: bool
    ) -> requests.Response:
        """A replica that dies takes its requests with it, and the next try reaches another."""
        send = partial(
            session.send,
            request,
            timeout=self._timeouts,
            allow_redirects=False,
            **self._environment,
        )
        for _ in range(_REPEATS if repeatable else 0):
            try:
                if (response := send()).status_code != HTTPStatus.BAD_GATEWAY:
                    return response
            except requests.ConnectionError as error:
                if not any(isinstance(reason, ProtocolError) for reason in error.args):
                    raise  # It was never made, or it timed out, as against being cut.
        return send()

    def close(self) -> None:
        self._session.get().close()


def _open_session(token: str) -> requests.Session:
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {token}"
    session.trust_env = False
    return session
