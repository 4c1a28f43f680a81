"""Makes a page's request, and turns its reply into records and the next page."""

from collections.abc import Callable, Sequence
from typing import Any, Final
from urllib.parse import parse_qsl, quote, unquote_plus

from msgspec.structs import replace

from paceline.base.errors import InputError
from paceline.calls.http import links
from paceline.calls.http.action import Request
from paceline.calls.secrets import mask
from paceline.jobs import payloads
from paceline.jobs.claims import Result
from paceline.jobs.fetches import MAX_CHILDREN
from paceline.jobs.steps import PageRead, Sequel
from paceline.replies import Outcome, Reply
from paceline.replies.pages import turning
from paceline.replies.pages.page import Page
from paceline.replies.pages.records import Misfit
from paceline.replies.pages.settings import PageSettings
from paceline.replies.pages.turning import Turn
from paceline.replies.paths import exact_json, follow
from paceline.replies.sources import Answer

_IN_QUERY: Final = "?"
"""Before a parameter's name, puts it in the URL although the request has a body."""
_FORM: Final = "application/x-www-form-urlencoded"


def request_for(
    settings: PageSettings, page: Page, request: Request, own: Sequence[str]
) -> Request:
    """The target's own request, pointed at a page. Raises InputError."""
    if page.since is not None:
        request = _with(request, settings.since_parameter, page.since)
    if page.link:
        return links.to_link(request, page.link, own)
    if page.token is not None and settings.parameter:
        return _with(request, settings.parameter, page.token)
    return request


def read(
    settings: PageSettings,
    page: Page,
    result: Result,
    request: Request,
    answer: Answer,
    storable: Callable[[str], str],
    secrets: Sequence[str],
) -> Result:
    """A page's result: its records as its body, or else a failure with the reply as it came."""
    reply = result.reply
    try:
        if reply.outcome is Outcome.SUCCESS:
            turn = _turn(settings, page, result, request, answer)
        elif ended := turning.after_failure(settings, page, reply, answer.status):
            turn, reply = ended, _as_success(reply)
        else:
            return result
        following = turn.next and _with_links(turn.next, storable)
        saved = PageRead(following, turn.fingerprint, turn.mark, turn.inferred)
        if mask(text := payloads.encode(saved), secrets) != text:
            raise Misfit("the next page's cursor or the mark holds a secret, and cannot be stored")
        saved = replace(saved, names=turn.names, harmless=turn.harmless)
        body = b"[%b]" % b",\n".join(map(payloads.encode, turn.records))
    except Misfit as misfit:
        return replace(result, sequel=Sequel(failure=str(misfit)))
    except RecursionError:
        return replace(result, sequel=Sequel(failure="the reply is nested too deeply"))
    return replace(result, reply=reply, body=body, sequel=Sequel(page=saved))


def _as_success(reply: Reply) -> Reply:
    """Keeps only what an error says of the quota."""
    return Reply(Outcome.SUCCESS, reply.wait_s, reply.limit, reply.remaining, reply.quotas)


def _with_links(page: Page, storable: Callable[[str], str]) -> Page:
    """Takes the secrets out of the links that a reply has just given."""
    if (detour := page.detour) and detour.then:
        page = replace(page, detour=replace(detour, then=_with_links(detour.then, storable)))
    if scout := page.scout:
        page = replace(page, scout=replace(scout, then=_with_links(scout.then, storable)))
    return replace(page, link=page.link and storable(page.link))


def _turn(
    settings: PageSettings, page: Page, result: Result, request: Request, answer: Answer
) -> Turn:
    if result.truncated:
        raise Misfit("the reply was cut off, or is over max_reply_mb")
    if answer.status == 204 or answer.status >= 300:  # An error that counts as success.
        return turning.without_records(settings, page)
    asked = _value(request, settings.parameter) if settings.parameter else None
    turn = turning.turn(settings, page, answer, asked)
    if settings.each and len(turn.records) > MAX_CHILDREN:
        raise Misfit(f"a page may have {MAX_CHILDREN:,} records for `each`, and this has more")
    return turn


def _with(request: Request, parameter: str, value: Any) -> Request:
    """Sets a parameter: in the body if there is one, unless the URL already has it."""
    address, _, query = request.url.partition("?")
    if _is_in_query(request, parameter):
        pairs = _with_pair(query, parameter.removeprefix(_IN_QUERY), value)
        return request._replace(url=f"{address}?{pairs}")
    assert request.body is not None
    if request.headers.get("Content-Type") == _FORM:
        return request._replace(body=_with_pair(request.body.decode(), parameter, value).encode())
    holder = body = exact_json(request.body)
    *above, name = _path_in(body, parameter).split(".")
    for step in above:
        holder = holder.setdefault(step, {}) if isinstance(holder, dict) else None
    if not isinstance(holder, dict):
        raise InputError(f"the request's body has no object to take {parameter}")
    holder[name] = value
    return request._replace(body=payloads.encode(body))


def _value(request: Request, parameter: str) -> Any:
    if _is_in_query(request, parameter):
        query = request.url.partition("?")[2]
        return dict(parse_qsl(query)).get(parameter.removeprefix(_IN_QUERY))
    if request.headers.get("Content-Type") == _FORM:
        return dict(parse_qsl((request.body or b"").decode())).get(parameter)
    body = exact_json(request.body or b"")
    return follow(body, _path_in(body, parameter))


def _is_in_query(request: Request, parameter: str) -> bool:
    given = dict(parse_qsl(request.url.partition("?")[2], keep_blank_values=True))
    return request.body is None or parameter.startswith(_IN_QUERY) or parameter in given


def _path_in(body: Any, parameter: str) -> str:
    """A GraphQL request takes its parameters as variables."""
    query = body.get("query") if isinstance(body, dict) else None
    is_variable = isinstance(query, str) and f"${parameter}" in query
    return f"variables.{parameter}" if is_variable else parameter


def _with_pair(pairs: str, name: str, value: Any) -> str:
    """Leaves the other pairs exactly as they were written."""
    others = [p for p in pairs.split("&") if p and unquote_plus(p.partition("=")[0]) != name]
    own = f"{quote(name, safe='[]$')}={quote(payloads.as_text(value), safe='')}"
    return "&".join([*others, own])
