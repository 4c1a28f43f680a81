"""Makes one HTTP call, bounded in time and size, and never raises."""

import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final

from msgspec.structs import replace
from urllib3 import BaseHTTPResponse, Retry, Timeout
from urllib3 import exceptions as failures

from paceline.base import tracing
from paceline.base.errors import InputError
from paceline.calls.action import Call, not_sent
from paceline.calls.credentials.auth_headers import authorizer
from paceline.calls.credentials.renewal import CredentialError
from paceline.calls.http import sequels
from paceline.calls.http.action import HttpAction, Request
from paceline.calls.http.batch import Prepared
from paceline.calls.http.batch_polls import BatchPollReader
from paceline.calls.http.batch_reply import BatchReader
from paceline.calls.http.connections import NotConnected, route_to
from paceline.calls.http.reply_body import read_body
from paceline.calls.http.sequels import Exchange
from paceline.calls.secrets import MASK, UsedSecrets, mask, mask_reply
from paceline.jobs.claims import UNSTARTED, Claim, Result
from paceline.jobs.steps import Sequel, for_job
from paceline.replies import Outcome, Reply, Rule, read_reply
from paceline.replies.documents import standard_body
from paceline.replies.kept_headers import kept_headers

CONNECT_TIMEOUT_S: Final = 10.0
_DEFAULT_HEADERS: Final = {
    "User-Agent": "paceline",
    # Some frameworks send a redirect or a page in place of an error unless JSON is preferred.
    "Accept": "application/json, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_CANNOT_POLL: Final = Sequel(
    failure="the target has changed, so its work cannot be polled; undo that, then replay",
    stranded=True,
)
_NO_RETRY: Final = Retry(False)
_URL: Final = re.compile(r"(https?://[^/?#]+)/?([^#]*)", re.IGNORECASE)


class HttpCaller:
    """Calls one target. It keeps no state between calls, so any number of threads may share it."""

    _secrets_class = UsedSecrets

    def __init__(self, action: HttpAction, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._action = action
        self._timeout = Timeout(
            connect=min(CONNECT_TIMEOUT_S, action.timeout), total=action.timeout
        )
        self._authorize = action.auth and authorizer(action.auth)
        self._has_secrets = bool(action.auth or action.secrets or action.written_secrets)
        self._rules = action.rules
        if action.success_statuses:  # Short for one more rule.
            self._rules += (Rule(status=action.success_statuses, outcome="success"),)
        self._sequels = sequels.SequelReader(action, clock)
        if action.batch:
            self._batches = BatchReader(action, action.batch, self._rules, self._sequels, clock)
            self._batch_polls = BatchPollReader(action.batch, self._batches, self._sequels)
        self._is_lookup = action.method.upper() in ("GET", "HEAD")
        self._expects_json = _expects_json(action, self._is_lookup, self._has_secrets)

    def __call__(self, call: Call) -> Result:
        claim = call.claim
        secrets = self._secrets_class(
            claim.key, self._action.written_secrets, self._action.timeout, claim.target
        )
        try:
            request, items = self._request(claim, secrets.resolve)
            own_secrets = secrets.values[:]
            if claim.step:
                request = sequels.request_for(self._action, claim.step, request, own_secrets)
            if self._authorize:
                request.headers.update(self._authorize(secrets))
            if self._has_secrets:
                _check_headers(request.headers)
        except (CredentialError, InputError) as error:
            if isinstance(error, InputError) and claim.step and claim.step.poll:
                return replace(not_sent(error), sequel=for_job(_CANNOT_POLL, claim.step))
            return self._sequels.after(Exchange(claim, not_sent(error)))
        if call.stopped or secrets.waited_s > call.may_wait_s:
            return UNSTARTED  # The job goes back in line for a fresh permit.
        headers = {**_DEFAULT_HEADERS, "Idempotency-Key": claim.idempotency_key, **request.headers}
        if claim.step and claim.step.poll:  # An API may refuse a key that comes with another URL.
            del headers["Idempotency-Key"]
        if claim.due:
            headers["Paceline-Due"] = claim.due
        if (trace := tracing.current()) and "traceparent" not in map(str.lower, headers):
            headers = tracing.to_headers(trace) | headers
        result, replied = self._send(request, headers)
        if secrets.issued:
            result = _judge_credentials(result, secrets)
        exchange = Exchange(claim, result, request, replied, own_secrets, secrets.values)
        if not items:
            result = self._sequels.after(exchange)
        elif claim.step and claim.step.poll:
            result = self._batch_polls.after(exchange, claim.step.poll, items)
        else:
            result = self._batches.after(exchange, items)
        if result.reply.outcome is Outcome.SUCCESS or 300 <= (result.status or 0) < 400:
            # A redirect may yet be declared a success.
            hide = partial(_masked_text, used=secrets.values) if secrets.values else str
            result = replace(result, headers=kept_headers(replied, MASK, hide))
        return _masked(result, secrets.values) if secrets.values else result

    def _request(
        self, claim: Claim, secret: Callable[[str], str]
    ) -> tuple[Request, list[Prepared]]:
        """Returns the request, with its items if it is a batch."""
        action = self._action

        def arguments(job: Claim) -> tuple[bytes, str, Callable[[str], str], bytes]:
            return job.payload, job.key, secret, job.input if action.sends_payload else b""

        poll = claim.step and claim.step.poll
        if action.batch and (not poll or poll.place):
            items = [action.item(*arguments(job)) for job in claim.members or (claim,)]
            return action.batch_request(items, claim.key, secret), items
        if poll and poll.place:
            raise InputError("it was sent in a batch, and the target no longer has `batch`")
        if claim.members:
            raise CredentialError("this worker's target lacks the service's `batch` setting")
        return action.request(*arguments(claim)), []

    def _send(self, request: Request, headers: dict[str, str]) -> tuple[Result, Mapping[str, str]]:
        """Returns the result, with the reply's headers."""
        try:
            response = self._open(request, headers)
        except (NotConnected, failures.HTTPError, OSError, ValueError) as error:
            return _unanswered(error), {}
        return self._read(response, request), response.headers

    def _open(self, request: Request, headers: dict[str, str]) -> BaseHTTPResponse:
        if not (url := _URL.match(request.url)):
            raise ValueError
        pool, prefix = route_to(url[1])
        return pool.urlopen(
            request.method,
            f"{prefix}/{url[2]}",
            request.body,
            headers,
            retries=_NO_RETRY,
            redirect=False,
            assert_same_host=False,
            timeout=self._timeout,
            preload_content=False,
        )

    def _read(self, response: BaseHTTPResponse, request: Request) -> Result:
        action = self._action
        body, cut, too_large, garbled = read_body(response, action.max_reply_mb * 1_000_000)
        # Before masking, which looks for a secret as UTF-8.
        body = standard_body(body, response.headers.get("content-type", ""))
        reply = read_reply(
            response.status,
            response.headers,
            body,
            now=self._clock(),
            rules=self._rules,
            method=request.method,
            request_body=request.body or b"",
            expects_json=self._expects_json,
            truncated=cut,
            garbled=garbled,
            is_standard=True,
        )
        # A write took effect even if its reply was cut off. A GET is useless without all of it.
        if cut and self._is_lookup and reply.outcome is Outcome.SUCCESS:
            if too_large:
                cause = f"the reply is over {action.max_reply_mb} MB; raise max_reply_mb"
                reply = replace(reply, outcome=Outcome.FAIL, cause=cause)
            else:
                reply = replace(reply, outcome=Outcome.RETRY, cause="the reply was cut off")
        return Result(reply, response.status, body, cut, outcome_lost=reply.outcome_lost)


def _masked_text(text: str, used: list[str]) -> str:
    return text and mask(text.encode(), used).decode()


def _masked(result: Result, used: list[str]) -> Result:
    """Masks secrets, once the reply has been judged. Masking first could change the verdict."""
    masked = partial(_masked_text, used=used)
    reply, sequel = result.reply, result.sequel
    if reply.cause:
        reply = replace(reply, cause=masked(reply.cause))
    if sequel and sequel.failure:
        sequel = replace(sequel, failure=masked(sequel.failure))
    if sequel and sequel.unconfirmed:
        sequel = replace(sequel, unconfirmed=masked(sequel.unconfirmed))
    body = mask_reply(result.body, used, cut=result.truncated)
    items = tuple(_masked(item, used) for item in result.items)
    return replace(result, reply=reply, sequel=sequel, body=body, items=items)


def _expects_json(action: HttpAction, is_lookup: bool, has_secrets: bool) -> bool:
    """Whether an HTML reply means that something went wrong, such as a sign-in page.

    Unless `Accept` says which is wanted, a form post or a GET without credentials may get HTML.
    """
    accept = next((v.lower() for name, v in action.headers.items() if name.lower() == "accept"), "")
    if "html" in accept or "json" in accept:
        return "html" not in accept
    return has_secrets if is_lookup else action.form is None


def _check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise CredentialError(f"the secret for {name} is not ASCII text on one line")


def _judge_credentials(result: Result, secrets: UsedSecrets) -> Result:
    """Tells the credentials' caches whether the API accepted them."""
    if result.reply.blocked == "credentials":
        if secrets.reject():
            # The job goes back in line, since a second call needs a second permit.
            return replace(result, blameless=True)
    elif result.reply.outcome is Outcome.SUCCESS:
        secrets.accept()
    return result


def _unanswered(error: Exception) -> Result:
    """The result of a call with no reply. It omits the error's text, which may quote a secret."""
    if isinstance(error, NotConnected):
        return Result(Reply(Outcome.RETRY, cause=str(error)), answered=False)
    if isinstance(error, ValueError):
        return not_sent(CredentialError("a secret does not fit its place in the URL"))
    timed_out = isinstance(error, failures.TimeoutError | TimeoutError)
    secure = isinstance(error, failures.SSLError)
    cause = "timed out" if timed_out else "TLS failed" if secure else "the connection was cut"
    return Result(Reply(Outcome.RETRY, cause=cause), answered=False, outcome_lost=True)
