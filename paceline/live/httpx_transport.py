"""Paces the calls of an httpx or httpx2 client.

Neither library is imported. Each request says which of them made it, and gets that one's types.
"""

import sys
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache, partial
from typing import Any, Final, Self

from paceline.live.bodies import Tap, is_read_first
from paceline.live.call import Folder, LiveCall, MaxWait, Pacing
from paceline.live.rewinding import async_rewinder, rewinder
from paceline.live.ticket import NoPermit

_WRAPPERS: Final = ("IteratorByteStream", "AsyncIteratorByteStream")
"""The classes in which both libraries wrap a file or an iterable that is given as `content`."""


class _Transport:
    _DEFAULT: str

    def __init__(
        self,
        quota: str,
        *,
        key: str | None = None,
        max_wait: MaxWait = None,
        folder: Folder = None,
        transport: Any = None,
        **options: Any,
    ) -> None:
        """`transport` sends the requests. By default it is the library's own, with `options`."""
        if transport is not None and options:
            raise TypeError(f"give {', '.join(options)} to the transport that is passed in")
        self._pacing = Pacing.of(quota, key, max_wait, folder)
        self._options = options
        self._inner = transport
        self._opening = threading.Lock()

    def _inner_for(self, request: Any) -> Any:
        if self._inner is None:
            with self._opening:
                if self._inner is None:
                    self._inner = getattr(_library(request), self._DEFAULT)(**self._options)
        return self._inner


class HttpxTransport(_Transport):
    """Makes each request wait for a permit of a quota, and sends a throttled one again."""

    _DEFAULT = "HTTPTransport"

    def handle_request(self, request: Any) -> Any:
        return send_paced(self._pacing, self._inner_for(request).handle_request, request)

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncHttpxTransport(_Transport):
    """The same for an `AsyncClient`, on asyncio."""

    _DEFAULT = "AsyncHTTPTransport"

    async def handle_async_request(self, request: Any) -> Any:
        send = self._inner_for(request).handle_async_request
        return await send_paced_async(self._pacing, send, request)

    async def aclose(self) -> None:
        if self._inner is not None:
            await self._inner.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def send_paced(pacing: Pacing, send: Callable[[Any], Any], request: Any) -> Any:
    exchange = _Exchange(pacing, request)
    rewind = rewinder(exchange.source)
    while True:
        try:
            exchange.call.wait()
        except NoPermit as error:
            return exchange.refusal(error)
        with exchange.call.sending(exchange.is_network_fault):
            if exchange.passes_through(response := send(request)):
                return response
            try:
                raw = b"".join(response.stream)
            finally:
                response.stream.close()
            if exchange.is_final(response, raw) or not rewind():
                return response
        exchange.renew_stream()


async def send_paced_async(
    pacing: Pacing, send: Callable[[Any], Awaitable[Any]], request: Any
) -> Any:
    exchange = _Exchange(pacing, request)
    rewind = await async_rewinder(exchange.source)
    while True:
        try:
            await exchange.call.wait_async()
        except NoPermit as error:
            return exchange.refusal(error)
        with exchange.call.sending(exchange.is_network_fault):
            if exchange.passes_through(response := await send(request)):
                return response
            try:
                raw = b"".join([chunk async for chunk in response.stream])
            finally:
                await response.stream.aclose()
            if exchange.is_final(response, raw) or not await rewind():
                return response
        exchange.renew_stream()


class _Exchange:
    """What the sync and async loops have in common."""

    def __init__(self, pacing: Pacing, request: Any) -> None:
        self._httpx = httpx = _library(request)
        self._request, stream = request, request.stream
        in_memory = isinstance(stream, httpx.ByteStream)
        self._wrapper = type(stream) if type(stream).__name__ in _WRAPPERS else None
        self.source = stream._stream if self._wrapper else stream
        """What has to be rewound before another try. None if the body can simply be read again."""
        if in_memory or _is_seekable_form(stream):
            self.source = None
        self.call = LiveCall.of_request(
            pacing, request.method, b"".join(stream) if in_memory else b""
        )

    def renew_stream(self) -> None:
        """httpx2 refuses to read a file twice through the same wrapper."""
        if self._wrapper:
            self._request.stream = self._wrapper(self.source)

    def refusal(self, error: NoPermit) -> Any:
        status, reason, headers, body = self.call.refusal(error)
        stream, extensions = self._httpx.ByteStream(body), {"reason_phrase": reason.encode()}
        return self._httpx.Response(status, headers=headers, stream=stream, extensions=extensions)

    def is_network_fault(self, error: BaseException) -> bool:
        httpx = self._httpx
        theirs = httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError
        return isinstance(error, theirs) and not isinstance(error, httpx.PoolTimeout)

    def passes_through(self, response: Any) -> bool:
        """Whether the caller gets this response unread. If so, its call ends with its body."""
        self.call.answered(response.status_code, response.headers)
        if response.is_closed or is_read_first(response.status_code, response.headers):
            return False
        self.call.begin_stream()
        response.stream = _tapped(self._httpx)(response.stream, self._tap(response))
        return True

    def is_final(self, response: Any, raw: bytes) -> bool:
        """Ends the call whose body has been read. False if it was throttled."""
        response.stream = self._httpx.ByteStream(raw)
        self._tap(response).end(raw)
        return not self.call.throttled

    def _tap(self, response: Any) -> Tap:
        encoding = response.headers.get("Content-Encoding")
        return Tap(self.call, partial(_decoded, self._httpx, encoding) if encoding else bytes)


def _library(request: Any) -> Any:
    packages = (kind.__module__.partition(".")[0] for kind in type(request).__mro__)
    return sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))]


def _is_seekable_form(stream: Any) -> bool:
    """Whether this is a multipart form whose files can all be read again."""
    if (fields := getattr(stream, "fields", None)) is None:
        return False
    files = (getattr(field, "file", b"") for field in fields)
    return all(isinstance(f, str | bytes) or getattr(f, "seekable", bool)() for f in files)


def _decoded(httpx: Any, encoding: str, raw: bytes) -> bytes:
    try:
        return bytes(
            httpx.Response(200, headers={"Content-Encoding": encoding}, content=raw).content
        )
    except httpx.DecodingError:
        return b""


class _Tapped:
    """A response's stream, which ends its call when it is exhausted, closed or dropped."""

    def __init__(self, stream: Any, tap: Tap) -> None:
        self._stream, self._tap = stream, tap
        weakref.finalize(self, tap.end)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._tap.add(chunk)
                yield chunk
        finally:
            self._tap.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._tap.add(chunk)
                yield chunk
        finally:
            self._tap.end()

    def close(self) -> None:
        self._tap.end()
        self._stream.close()

    async def aclose(self) -> None:
        self._tap.end()
        await self._stream.aclose()


@cache
def _tapped(httpx: Any) -> type[_Tapped]:
    """A client accepts only streams of its own library's classes."""
    return type("TappedStream", (_Tapped, httpx.SyncByteStream, httpx.AsyncByteStream), {})
