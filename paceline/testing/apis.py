"""Stands in for the APIs: it records each request, and answers as the test has said."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from urllib3 import BaseHTTPResponse, HTTPHeaderDict, HTTPResponse

from paceline.calls.action import Call, Caller
from paceline.calls.http import action as http
from paceline.calls.http.action import HttpAction
from paceline.calls.http.caller import HttpCaller
from paceline.calls.python.action import PythonAction
from paceline.calls.secrets import UsedSecrets
from paceline.config.targets import Target
from paceline.jobs import payloads
from paceline.jobs.claims import Claim, Result
from paceline.replies import read_reply

SECRET: Final = "sandbox-secret"
"""The value of every secret, and of every token."""


@dataclass(frozen=True)
class Request:
    """A call that a job made. For a target that is not a URL, `body` is the job's payload."""

    target: str
    key: str
    at: float
    """The sandbox's time."""
    body: bytes
    method: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    """`body` is sent as JSON, unless it is bytes."""

    status: int = 200
    body: Any = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)

    def encode(self) -> tuple[HTTPHeaderDict, bytes]:
        headers = HTTPHeaderDict(self.headers)
        if isinstance(self.body, bytes):
            return headers, self.body
        headers.setdefault("Content-Type", "application/json")
        return headers, payloads.from_python(self.body)


Answer = Response | int | dict[str, Any] | list[Any]
"""A whole response, a status alone, or the JSON body of a 200."""
Responder = Answer | Callable[[Request], Answer]


class Apis:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.requests: list[Request] = []
        self._responders: dict[str, list[Responder]] = {}

    def reply(self, target: str, responders: Sequence[Responder]) -> None:
        self._responders[target] = list(responders)

    def answer(self, request: Request) -> Response:
        self.requests.append(request)
        left = self._responders.get(request.target) or [Response()]
        responder = left.pop(0) if len(left) > 1 else left[0]
        answer = responder(request) if callable(responder) else responder
        if isinstance(answer, Response):
            return answer
        return Response(answer) if isinstance(answer, int) else Response(body=answer)

    def caller(self, target: Target) -> Caller:
        """Only a task runs for real, and only if the test has given no reply in its place."""
        if isinstance(action := target.action, HttpAction):
            return lambda call: _HttpCaller(action, self, call.claim)(call)
        if isinstance(target.action, PythonAction) and target.name not in self._responders:
            return target.action.caller()
        return self._stand_in

    def _stand_in(self, call: Call) -> Result:
        claim, now = call.claim, self.clock()
        response = self.answer(Request(claim.target, claim.key, now, claim.payload))
        headers, body = response.encode()
        return Result(read_reply(response.status, headers, body, now=now), response.status, body)


class _Secrets(UsedSecrets):
    def resolve(self, name: str) -> str:
        return SECRET


class _HttpCaller(HttpCaller):
    """Builds the request and reads the reply as the real caller does, with nothing in between."""

    _secrets_class = _Secrets

    def __init__(self, action: HttpAction, apis: Apis, claim: Claim) -> None:
        super().__init__(action, apis.clock)
        self._apis, self._claim = apis, claim
        if action.auth and not action.auth.user:  # No hook is called, and no token fetched.
            self._authorize = lambda secrets: {"Authorization": f"Bearer {SECRET}"}

    def _open(self, request: http.Request, headers: dict[str, str]) -> BaseHTTPResponse:
        sent = request.body or b"", request.method, request.url, HTTPHeaderDict(headers)
        seen = Request(self._claim.target, self._claim.key, self._clock(), *sent)
        try:
            response = self._apis.answer(seen)
            replied, body = response.encode()
        except (ValueError, OSError) as error:  # The caller would take these for the network's.
            raise RuntimeError(f"the reply for {seen.target} failed: {error!r}") from error
        return HTTPResponse(io.BytesIO(body), replied, response.status, preload_content=False)
