"""An HTTP target's settings, and how they turn a job into a request."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Final, Literal, NamedTuple
from urllib.parse import urlencode

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from paceline.base.caching import cached_property
from paceline.base.errors import ConfigError, InputError
from paceline.base.tables import Duration, Invalid, Seconds, Table, Text, TextTable
from paceline.calls.action import DEFAULT_TIMEOUT_S, Caller
from paceline.calls.credentials.auth import NO_FIELDS, Auth, holds_field
from paceline.calls.credentials.names import label
from paceline.calls.http import literals
from paceline.calls.http.batch import BatchSettings, Prepared, address_field, refuse_fields
from paceline.calls.http.urls import RelativeUrl, UrlTemplate, check_parameter
from paceline.calls.secrets import MASK, missing
from paceline.calls.templates import Field, Part, Secret, Shape, fields_in, parse
from paceline.jobs import payloads
from paceline.jobs.batches import Caps, Item
from paceline.jobs.claims import Claim
from paceline.pacing.shared_hold import SharedKind
from paceline.replies import Rule
from paceline.replies.expect import Expectation
from paceline.replies.pages.settings import PageSettings
from paceline.replies.polling import PollSettings

_METHODS: Final = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
HEADER_NAME: Final = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_MAX_URL_LENGTH: Final = 65_000
_PLACEHOLDER: Final = "paceline0masked0secret"  # Unlike MASK, it survives any encoding.


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class HttpAction(Struct, frozen=True, kw_only=True, dict=True):
    url: Text
    method: Text = "POST"
    headers: TextTable = field(default_factory=dict)
    auth: Auth | None = None
    query: Table | None = None
    body: Any = None
    form: Table | None = None
    blanks: Annotated[Literal["omit", "send"], Meta(description='"omit" or "send"')] | None = None
    timeout: Duration = Seconds(DEFAULT_TIMEOUT_S)
    max_reply_mb: Annotated[
        int, Meta(ge=1, le=500, description="a whole number of megabytes from 1 to 500")
    ] = 50
    rules: tuple[Rule, ...] = ()
    expect: tuple[Expectation, ...] = ()
    success_statuses: Annotated[
        tuple[Annotated[int, Meta(ge=300, le=599)], ...],
        Meta(description="a list of statuses from 300 to 599"),
    ] = ()
    poll: bool | PollSettings = True
    batch: BatchSettings | None = None
    pages: PageSettings | None = None
    share_lookups: bool = True

    def __post_init__(self) -> None:
        if self.method.upper() not in _METHODS:
            raise Invalid("method", f"expected {', '.join(_METHODS)}, found {self.method!r}")
        if self.body is not None and self.form is not None:
            raise Invalid("form", "expected either `body` or `form`, found both")
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name):
                raise Invalid("headers", f"expected a header name, found {name[:20]!r}")
            if not (value.isascii() and value.isprintable()):
                raise Invalid(f"headers.{name}", "expected ASCII text on one line")
            if name.title() in ("Content-Length", "Transfer-Encoding"):
                raise Invalid(f"headers.{name}", "this header is set from the body")
            if name.title() == "Authorization" and self.auth and not self.auth.hook:
                raise Invalid("auth", "expected either it or an Authorization header, found both")
        for key in ("url", "headers", "auth", "query", "body", "form"):
            try:
                getattr(self, f"_{key}")  # Parses its templates, so that errors show at load.
            except ConfigError as error:
                raise Invalid(key, error) from None
        for name, value in self.headers.items():
            if holds_field(value):
                raise Invalid(f"headers.{name}", NO_FIELDS)
        if self.batch and self.pages:
            raise Invalid("pages", "expected either it or `batch`, found both")
        if self.batch:
            if self.method.upper() in ("GET", "HEAD") or self.form is not None:
                raise Invalid("batch", "it needs a request with a JSON body")
            if self.body is None and not self.sends_payload:
                raise Invalid("body", "expected the template of a batch's item, found nothing")
            refuse_fields("url", iter(self._url.parts))
            refuse_fields("query", self._query.parts() if self._query else iter(()))

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        """The names of the secrets that it refers to."""
        names = [part.name for part in self.parts() if isinstance(part, Secret)]
        return tuple(dict.fromkeys((*names, *(self.auth.secrets if self.auth else ()))))

    @cached_property
    def written_secrets(self) -> tuple[str, ...]:
        """Credentials that the user wrote into the settings in plain text, not as `${NAME}`."""
        bodies = [self.body, self.form, self.batch and self.batch.envelope]
        # In a body, a short `key` is more often a name, which replies should keep.
        in_body = [text for text in literals.in_table(bodies) if len(text) >= 16]
        elsewhere = literals.in_table([self.headers, self.query])
        return (*literals.in_url(self.url), *elsewhere, *in_body)

    @cached_property
    def fields(self) -> dict[str, bool]:
        return fields_in(self.parts())

    @cached_property
    def sends_payload(self) -> bool:
        """Whether the payload goes out whole, as opposed to through a template."""
        if self.body is not None or self.form is not None:
            return False
        takes_body = self.method.upper() in ("POST", "PUT", "PATCH")
        return takes_body or not (self.fields or self.query)

    @property
    def omits_blanks(self) -> bool:
        """Whether a table's blank cells are left out of the payload."""
        return self.sends_payload and self.blanks != "send"

    @property
    def refuses_blanks(self) -> bool:
        """Whether a blank cell is an error: each cell is a filter, and `blanks` is not set."""
        return self._payload_is_query and self.blanks is None

    @cached_property
    def shared(self) -> dict[SharedKind, str]:
        """Names the host and the credential that every key uses, without showing a secret."""
        names: dict[SharedKind, str] = {}
        origin = "/".join(self.url.partition("?")[0].split("/")[: 3 if "://" in self.url else 1])
        if "{key}" not in origin:
            names["host"] = f"host {origin}"
        by_key = self.auth and (self.auth.uses_key or self.auth.hook)
        secrets = sorted(self.secrets) or list(self.written_secrets)
        if secrets and not by_key and not any("{key}" in name for name in self.secrets):
            names["credential"] = f"credential {payloads.digest([origin, *secrets])[:8]}"
        return names

    def check(self, payload: Any, key: str) -> bytes | None:
        if any("{key}" in name for name in self.secrets) or (self.auth and self.auth.uses_key):
            label(key)
        if not (self.fields or self._body or self._payload_is_query or self.batch):
            return None
        try:
            text, secret = payloads.encode(payload), lambda name: "secret"
            if self.batch:
                self._check_shared_parts(key)
                return self.item(text, key, secret).text
            request = self.request(text, key, secret)
        except InputError as error:
            problems = dict.fromkeys((str(error), *self._unconvertible(payload, key)))
            raise InputError("\n".join(problems)) from None
        return request.body if self._body else None

    def request(
        self, payload_text: bytes, key: str, secret: Callable[[str], str], whole: bytes = b""
    ) -> Request:
        """Builds a job's request, without the headers of `auth`. Raises InputError.

        `whole` is what to send in place of the payload where there is no template.
        """
        if self.batch:
            return self.batch_request([self.item(payload_text, key, secret, whole)], key, secret)
        payload = payloads.decode_stored(payload_text) if self.fields else None
        return self._request(payload, key, secret, whole or payload_text)

    def item(
        self, payload_text: bytes, key: str, secret: Callable[[str], str], whole: bytes = b""
    ) -> Prepared:
        """Builds a job's part of a batch. The arguments are as for `request`."""
        assert self.batch is not None
        payload = payloads.decode_stored(payload_text)
        fill = self._filler(payload, key, secret)
        if self._body:
            value = fill(self._body)
            for name, address in self._item_address.items():
                value[name] = address.fill(payload, key, secret)
            return self.batch.prepare(payloads.encode(value), value, fill)
        is_whole = whole in (b"", payload_text)
        value = payload if is_whole else payloads.decode_stored(whole)
        return self.batch.prepare(whole or payload_text, value, fill)

    def batch_request(
        self, items: Sequence[Prepared], key: str, secret: Callable[[str], str]
    ) -> Request:
        assert self.batch is not None
        return self._request({}, key, secret, self.batch.body(items, self._filler({}, key, secret)))

    @property
    def caps(self) -> Caps:
        return self.batch.caps if self.batch else Caps(1)

    def weigh(self, job: Claim) -> Item:
        """What a job adds to a batch. One that no longer fits the target goes alone, to fail."""
        assert self.batch is not None
        try:
            whole = job.input if self.sends_payload else b""
            return self.batch.weigh(self.item(job.payload, job.key, str, whole), job.id)
        except InputError:
            return Item(self.batch.max_bytes + 1)

    @property
    def shares_lookups(self) -> bool:
        return self.share_lookups and self.method.upper() == "GET" and self.pages is None

    def lookup(self, payload_text: bytes, key: str) -> str | None:
        try:
            return repr(self.request(payload_text, key, str))
        except InputError:
            return None

    def envelope(self, key: str) -> bytes:
        return self.batch_request([], key, str).body or b""

    def _check_shared_parts(self, key: str) -> None:
        if "key" in self.fields:
            self.batch_request([], key, str)

    def _filler(
        self, payload: Any, key: str, secret: Callable[[str], str]
    ) -> Callable[[Shape], Any]:
        return lambda shape: shape.fill(payload, key, secret, self.blanks == "send")

    def _request(
        self, payload: Any, key: str, secret: Callable[[str], str], whole: bytes
    ) -> Request:
        fill = self._filler(payload, key, secret)
        url = self._url.fill(payload, key, secret)
        for part in self._query.parts() if self._query else ():
            if isinstance(part, Field):
                check_parameter(part, payload, key)
        query = self._query and fill(self._query)
        if self._payload_is_query and isinstance(query := payloads.decode_stored(whole), dict):
            for name in self._url.parameters.intersection(query):
                raise InputError(f"the field {name!r} would replace a parameter of the URL")
        if query:
            url += ("&" if "?" in url else "?") + _urlencoded(query)
        if len(url) > _MAX_URL_LENGTH:
            raise InputError(
                f"the URL has {len(url):,} characters; the most is {_MAX_URL_LENGTH:,}"
            )
        body, kind = None, "application/json"
        if self.batch:
            body, kind = whole, self.batch.content_type
        elif self._form:
            body, kind = _urlencoded(fill(self._form)).encode(), "application/x-www-form-urlencoded"
        elif self._body:
            body = payloads.encode(fill(self._body))
        elif self.sends_payload and not self._payload_is_query:
            body = whole
        headers = {} if body is None else {"Content-Type": kind}
        for name, parts in self._headers.items():
            headers[name] = "".join(p if isinstance(p, str) else secret(p.name) for p in parts)
        return Request(self.method.upper(), url, headers, body)

    def preview(self, payload_text: bytes, key: str) -> Request:
        """Builds the request with its secrets masked. No secret is read and no token fetched."""
        tables = {
            name: literals.hidden_in_table(getattr(self, name), _PLACEHOLDER)
            for name in ("headers", "query", "body", "form")
        }
        if self.batch:
            envelope = literals.hidden_in_table(self.batch.envelope, _PLACEHOLDER)
            tables["batch"] = replace(self.batch, envelope=envelope)
        shown = replace(self, url=literals.hidden_in_url(self.url, _PLACEHOLDER), **tables)
        method, url, headers, body = shown.request(payload_text, key, lambda name: _PLACEHOLDER)
        if self.auth:
            scheme = "Basic " if self.auth.user else "Bearer " if self.auth.token_url else ""
            headers["Authorization"] = scheme + MASK
        return Request(
            method,
            url.replace(_PLACEHOLDER, MASK),
            {name: value.replace(_PLACEHOLDER, MASK) for name, value in headers.items()},
            body and body.replace(_PLACEHOLDER.encode(), MASK.encode()),
        )

    def missing_secrets(self) -> list[str]:
        """The environment variables that every job needs, and that are not set."""
        return missing(self.secrets)

    def caller(self) -> Caller:
        from paceline.calls.http.caller import HttpCaller  # Spares the CLI importing `requests`.

        return HttpCaller(self)

    @cached_property
    def _payload_is_query(self) -> bool:
        return self.sends_payload and self.method.upper() in ("GET", "HEAD")

    @cached_property
    def _url(self) -> UrlTemplate:
        return UrlTemplate(self.url)

    @cached_property
    def _item_address(self) -> dict[str, RelativeUrl]:
        """Where an item is a request, its address by its field's name."""
        name = address_field(self.body)
        return {name: url} if name and (url := RelativeUrl.parse(self.body[name])) else {}

    @cached_property
    def _headers(self) -> dict[str, tuple[Part, ...]]:
        # One spelling per name, so that the user's headers replace the defaults.
        return {name.title(): parse(value, fields=False) for name, value in self.headers.items()}

    @cached_property
    def _auth(self) -> Auth | None:
        if self.auth:
            self.auth.check()
        return self.auth

    @cached_property
    def _query(self) -> Shape | None:
        return None if self.query is None else Shape(self.query)

    @cached_property
    def _body(self) -> Shape | None:
        return None if self.body is None else Shape(self.body)

    @cached_property
    def _form(self) -> Shape | None:
        return None if self.form is None else Shape(self.form)

    def _unconvertible(self, payload: Any, key: str) -> Iterator[str]:
        """What is wrong with each converted field, so that all can be corrected at once."""
        for part in self.parts():
            if isinstance(part, Field) and part.kind:
                try:
                    if str(part.read(payload, key)).strip():
                        part.text(payload, key)
                except InputError as error:
                    yield str(error)

    def parts(self) -> Iterator[Part]:
        yield from self._url.parts
        for parts in self._headers.values():
            yield from parts
        for shape in filter(None, (self._query, self._body, self._form)):
            yield from shape.parts()
        yield from self.batch.parts() if self.batch else ()


def _urlencoded(table: Any) -> str:
    if not isinstance(table, dict):
        raise InputError("a GET request needs a payload that is a JSON object")
    return urlencode([pair for name, value in table.items() for pair in _pairs(name, value)])


def _pairs(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _pairs(f"{name}[{inner}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pairs(f"{name}[{index}]" if isinstance(item, dict) else name, item)
    elif value is not None:
        yield name, payloads.as_text(value)
