"""Paces the calls of a `requests` session."""

import copy
import io
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from requests import ConnectionError, PreparedRequest, Response, Timeout
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse
from urllib3.exceptions import HTTPError

from paceline.live.bodies import Tap, is_read_first
from paceline.live.call import Folder, LiveCall, MaxWait, Pacing
from paceline.live.rewinding import rewinder
from paceline.live.ticket import NoPermit

Send = Callable[..., Response]
"""`HTTPAdapter.send`, unbound."""


class RequestsAdapter(HTTPAdapter):
    """Makes each request wait for a permit of a quota, and sends a throttled one again."""

    __attrs__ = [*HTTPAdapter.__attrs__, "_pacing"]  # noqa: RUF012  What pickling keeps.

    def __init__(
        self,
        quota: str,
        *,
        key: str | None = None,
        max_wait: MaxWait = None,
        folder: Folder = None,
        **options: Any,
    ) -> None:
        """`options` are those of `HTTPAdapter`."""
        self._pacing = Pacing.of(quota, key, max_wait, folder)
        super().__init__(**options)

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        return send_paced(self._pacing, HTTPAdapter.send, self, request, *args, **options)


def send_paced(
    pacing: Pacing,
    send: Send,
    adapter: HTTPAdapter,
    request: PreparedRequest,
    stream: bool = False,
    *args: Any,
    **options: Any,
) -> Response:
    body = request.body.encode(errors="replace") if isinstance(request.body, str) else request.body
    call = LiveCall.of_request(pacing, request.method or "", body if type(body) is bytes else b"")
    sender, rewind = _without_throttle_retries(adapter), rewinder(request.body)
    while True:
        try:
            call.wait()
        except NoPermit as error:
            status, reason, headers, text = call.refusal(error)
            raw = HTTPResponse(
                io.BytesIO(text), headers, status, reason=reason, preload_content=False
            )
            return adapter.build_response(request, raw)
        with call.sending(lambda error: isinstance(error, ConnectionError | Timeout)):
            response = send(sender, request, stream, *args, **options)
            response.connection = adapter
            call.answered(response.status_code, response.headers)
            if stream and not is_read_first(response.status_code, response.headers):
                call.begin_stream()
                _watch(response, Tap(call))
                return response
            Tap(call).end(_read_keeping_raw(response) if stream else response.content)
        if not (call.throttled and rewind()):
            return response
        response.close()


def _without_throttle_retries(adapter: HTTPAdapter) -> HTTPAdapter:
    """A stand-in whose urllib3 `Retry` passes throttles up. It would repeat them with no permit."""
    if adapter.max_retries.total == 0:
        return adapter
    retry: Any = copy.copy(adapter.max_retries)
    retry.status_forcelist = set(retry.status_forcelist or ()) - {403, 429}
    retry.RETRY_AFTER_STATUS_CODES = retry.RETRY_AFTER_STATUS_CODES - {429}
    stand_in = object.__new__(type(adapter))  # `copy` would give it new connection pools.
    vars(stand_in).update(vars(adapter), max_retries=retry)
    return stand_in


def _read_keeping_raw(response: Response) -> bytes:
    """Reads the body, and leaves it for a caller who asked for a stream to read as it came."""
    raw = response.raw
    try:
        data = raw.read(decode_content=False)
    except HTTPError as error:
        raise ConnectionError(error, request=response.request) from error

    def unread() -> HTTPResponse:
        return HTTPResponse(
            io.BytesIO(data),
            raw.headers,
            raw.status,
            preload_content=False,
            decode_content=False,
            original_response=raw._original_response,  # The session reads cookies from it.
            enforce_content_length=False,
        )

    response.raw = unread()
    try:
        return unread().read(decode_content=True)
    except HTTPError:
        return b""


def _watch(response: Response, tap: Tap) -> None:
    """Ends the call when the body has been read, or is closed or dropped."""
    raw: Any = response.raw
    kind = type(raw)
    # Weak, so that dropping the response frees it at once and not at the next collection.
    find = weakref.ref(raw)
    reading = False

    def stream(*args: Any, **options: Any) -> Iterator[bytes]:
        nonlocal reading
        chunks = kind.stream(find(), *args, **options)
        try:
            while True:
                reading = True  # urllib3 releases the connection before it yields the last chunk.
                chunk = next(chunks, None)
                reading = False
                if chunk is None:
                    return
                tap.add(chunk)
                yield chunk
        finally:
            tap.end()

    def ending(method: Callable[[Any], None]) -> Callable[[], None]:
        def call() -> None:
            if (found := find()) is not None:
                method(found)
            if not reading:
                tap.end()

        return call

    raw.stream, raw.release_conn, raw.close = stream, ending(kind.release_conn), ending(kind.close)
    weakref.finalize(raw, tap.end)
