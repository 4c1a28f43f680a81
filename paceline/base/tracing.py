"""W3C trace context, and OpenTelemetry's spans in a process that has set OpenTelemetry up.

A process without it does not load it and records no spans, but it still passes on
the context that a job came with. A *context* is a `traceparent`, then a space and any `tracestate`.
"""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, Final, Literal

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
    from werkzeug.datastructures import Headers

HEADERS: Final = ("traceparent", "tracestate")
_PARENT: Final = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_STATE: Final = re.compile(r"[ -~]{1,512}")
_CARRIED: Final = ContextVar("paceline_trace", default="")

Attributes = Mapping[str, str | int]


def from_headers(given: "Mapping[str, str] | Headers") -> str:
    """The context in a request's headers or a message's attributes. A malformed one is ignored."""
    if not _PARENT.fullmatch(parent := given.get("traceparent", "")):
        return ""
    state = given.get("tracestate", "").strip()
    return f"{parent} {state}" if _STATE.fullmatch(state) else parent


def to_headers(context: str) -> dict[str, str]:
    return dict(zip(HEADERS, context.split(" ", 1), strict=False)) if context else {}


def current() -> str:
    """The context that the calling code runs in. Blank outside any trace."""
    if not is_recording():
        return _CARRIED.get()
    headers: dict[str, str] = {}
    _propagator().inject(headers)
    return from_headers(headers) or _CARRIED.get()


@contextmanager
def carrying(context: str) -> Iterator[None]:
    """Makes `context` the current one, wherever OpenTelemetry has no span that is open."""
    entered = _CARRIED.set(context)
    try:
        yield
    finally:
        _CARRIED.reset(entered)


def is_recording() -> bool:
    """Whether the process has set a tracer provider. Google's client loads the API regardless."""
    api: Any = sys.modules.get("opentelemetry.trace")
    if not hasattr(api, "get_current_span") or not hasattr(api, "get_tracer_provider"):
        return False  # Not loaded, or another thread is loading it.
    unset = api.ProxyTracerProvider, api.NoOpTracerProvider
    return not isinstance(api.get_tracer_provider(), unset)


@contextmanager
def span(
    name: str,
    kind: Literal["PRODUCER", "CONSUMER"],
    attributes: Attributes,
    parent: str = "",
    links: Sequence[str] = (),
) -> Iterator["Span"]:
    """Opens a span as the current one. Needs `is_recording()`."""
    api = sys.modules["opentelemetry.trace"]
    if not (parent or api.get_current_span().get_span_context().is_valid):
        parent = _CARRIED.get()
    with _tracer().start_as_current_span(
        name,
        _extract(parent),
        api.SpanKind[kind],
        attributes,
        [api.Link(api.get_current_span(_extract(each)).get_span_context()) for each in links],
        # An exception's words may quote the payload.
        record_exception=False,
        set_status_on_exception=False,
    ) as opened:
        try:
            yield opened
        except Exception as error:
            fail(opened, type(error).__name__)
            raise


def submit_span(
    target: str, job_id: str = "", key: str | None = None
) -> AbstractContextManager[object]:
    if not is_recording():
        return nullcontext()
    return span(f"submit {target}", "PRODUCER", job_attributes(target, job_id, key))


def past_span(name: str, attributes: Attributes, parent: str, start: float, end: float) -> None:
    """Records a span that is over, with its times in epoch seconds. Needs `is_recording()`."""
    began = _tracer().start_span(
        name, _extract(parent), attributes=attributes, start_time=round(start * 1e9)
    )
    began.end(round(end * 1e9))


def fail(opened: "Span", error_type: str) -> None:
    opened.set_attribute("error.type", error_type)
    opened.set_status(sys.modules["opentelemetry.trace"].StatusCode.ERROR)


def job_attributes(target: str, job_id: str, key: str | None) -> dict[str, str | int]:
    named = {"messaging.destination.name": target, "messaging.message.id": job_id}
    given = {"messaging.system": "paceline", **named, "paceline.key": key}
    return {name: value for name, value in given.items() if value}


def _extract(context: str) -> "Context | None":
    return _propagator().extract(to_headers(context)) if context else None


@cache
def _tracer() -> "Tracer":
    tracer: Tracer = sys.modules["opentelemetry.trace"].get_tracer("paceline")
    return tracer


@cache
def _propagator() -> "TraceContextTextMapPropagator":
    """Always W3C's, whatever the process prefers. Baggage stays behind, since it may be private."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
