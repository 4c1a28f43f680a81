"""Pooled connections that tell a failure to connect from a call that may have run.

A `requests.Session` would carry one tenant's cookies into another's call, let `.netrc` replace a
header, and cost three times the CPU. So `requests` only chooses the proxy and certificates, once
per origin, and calls go straight to its urllib3 pool.
"""

import http.client
import io
import socket
import ssl
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Final, NamedTuple

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH, select_proxy
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3 import exceptions as failures
from urllib3.connection import HTTPConnection
from urllib3.response import HTTPResponse
from urllib3.util import create_urllib3_context

from paceline.base.forks import PerProcess

_MAX_ORIGINS: Final = 256
_MAX_CONNECTIONS: Final = 1000
MAX_IDLE_S: Final = 1.5
"""gunicorn closes an idle connection after 2 s, Node and Apache after 5, and a NAT may drop it.
A request sent at that moment would be marked uncertain, although the API never read it."""

_UNTRUSTED: Final = (
    "the server's certificate is not trusted; for a private authority, set REQUESTS_CA_BUNDLE"
)
# Causes come from this table because the errors' own words may quote a secret.
_CAUSES: Final = (
    (failures.NameResolutionError, "the host name does not resolve"),
    (failures.NewConnectionError, "cannot connect"),
    (failures.TimeoutError | TimeoutError, "connecting timed out"),
    (ssl.SSLCertVerificationError, _UNTRUSTED),
    (ssl.SSLError, "the TLS handshake failed"),
)
_OTHER_HOST: Final = "the server's certificate is for another host"
_BY_VERIFY_CODE: Final = {
    9: "the server's certificate is not valid yet",
    10: "the server's certificate has expired",
    62: _OTHER_HOST,
    64: _OTHER_HOST,
}
"""OpenSSL's codes for the faults that trusting another authority would not mend."""


class NotConnected(Exception):
    """No byte of the request has left. The message is safe to show."""


class _TimedReader(io.RawIOBase):
    """Makes a socket's timeout cover all reads together, where it would apply to each anew."""

    def __init__(self, sock: socket.socket, reader: io.RawIOBase) -> None:
        self._sock = sock
        self._reader = reader
        self._ends_at = time.monotonic() + (sock.gettimeout() or 0.0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left_s := self._ends_at - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left_s)
        return self._reader.readinto(buffer)

    def close(self) -> None:
        super().close()
        self._reader.close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_TimedReader(sock, self.fp.detach()))


class _Connection(HTTPConnection):
    """Raises NotConnected if nothing was sent, and is not reused after MAX_IDLE_S.

    The pool lends it to one thread at a time.
    """

    response_class = _TimedResponse
    _answered_at = 0.0
    _unsent: list[bytes] | None = None

    def connect(self) -> None:
        try:
            super().connect()
        except (failures.HTTPError, OSError, ValueError) as error:
            cause = next((say for kind, say in _CAUSES if isinstance(error, kind)), None)
            cause = _BY_VERIFY_CODE.get(getattr(error, "verify_code", 0), cause)
            if self.proxy and not self.has_connected_to_proxy:
                cause = "cannot connect through the proxy"
            raise NotConnected(cause or "cannot connect") from None

    def request(self, *args: Any, **kwargs: Any) -> None:
        """Sends headers and body in one write, which saves a packet per call."""
        unsent: list[bytes] = []
        self._unsent = unsent
        try:
            super().request(*args, **kwargs)
        finally:
            self._unsent = None
        self.send(b"".join(unsent))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)

    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        response = super().getresponse()
        self._answered_at = time.monotonic()
        return response

    @property
    def is_connected(self) -> bool:
        return time.monotonic() - self._answered_at < MAX_IDLE_S and super().is_connected


@cache
def _connection_class(kind: type) -> Any:
    """Adds `_Connection` to a class of connection (plain, TLS or SOCKS)."""
    return type(
        kind.__name__, (_Connection,) if kind is HTTPConnection else (_Connection, kind), {}
    )


class Route(NamedTuple):
    pool: HTTPConnectionPool
    prefix: str
    """Goes before the path: a plain HTTP proxy wants the whole URL."""


def route_to(origin: str) -> Route:
    """Returns the pool for an origin such as https://host, which a process's threads share."""
    return _routes.get()(origin)


def _new_route(origin: str) -> Route:
    with requests.Session() as session:
        chosen = session.merge_environment_settings(origin, {}, None, None, None)
    request = requests.Request("GET", origin).prepare()
    adapter = HTTPAdapter(pool_maxsize=_MAX_CONNECTIONS)
    try:
        pool = adapter.get_connection_with_tls_context(request, True, chosen["proxies"])
    except ValueError:
        raise NotConnected("the proxy setting is not usable") from None
    assert isinstance(pool, HTTPConnectionPool)
    pool.ConnectionCls = _connection_class(pool.ConnectionCls)
    if isinstance(pool, HTTPSConnectionPool):
        bundle = chosen["verify"] if isinstance(chosen["verify"], str) else DEFAULT_CA_BUNDLE_PATH
        pool.conn_kw["ssl_context"] = _tls_context(bundle)
        if pool.proxy_config:
            trusted_proxy = pool.proxy_config._replace(ssl_context=_tls_context(bundle))
            pool.conn_kw["proxy_config"] = trusted_proxy
    proxy = select_proxy(origin, chosen["proxies"]) or ""
    forwarded = proxy and not proxy.startswith("socks") and origin.lower().startswith("http:")
    return Route(pool, origin if forwarded else "")


_routes: Final = PerProcess(lambda: lru_cache(_MAX_ORIGINS)(_new_route))


@cache
def _tls_context(bundle: str) -> ssl.SSLContext:
    """A context that trusts `bundle`. It is cached, or each connection would parse the bundle."""
    context = create_urllib3_context()
    try:
        if Path(bundle).is_dir():
            context.load_verify_locations(capath=bundle)
        else:
            context.load_verify_locations(cafile=bundle)
    except OSError:
        raise NotConnected(f"cannot read the CA bundle {bundle} as PEM") from None
    return context
