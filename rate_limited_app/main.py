"""The API: `POST /create-user` is rate limited, and `GET /users` tells what happened.

One module, because App Engine imports it as `main` and everyone else as `rate_limited_app.main`.
"""

import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from flask import Flask, request
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter

STRATEGIES = ("fixed-window", "moving-window", "sliding-window-counter")
MAX_REQUEST_BYTES = 1024 * 1024


@dataclass(frozen=True)
class ApiSettings:
    limit: int = 2
    window_s: float = 30
    strategy: str = "fixed-window"
    latency_s: float = 0
    """How long an accepted call takes. Refusals are immediate."""
    headers: bool = True
    """Without them the limiter is silent: no quota headers and no Retry-After."""

    def __post_init__(self) -> None:
        for name, count in (("limit", self.limit), ("window", self.window_s)):
            if not (count >= 1 and count % 1 == 0):
                raise ValueError(f"{name} needs to be a whole number, 1 or more; it is {count:g}")
        if self.strategy not in STRATEGIES:
            raise ValueError(
                f"strategy needs to be one of {', '.join(STRATEGIES)}; it is {self.strategy!r}"
            )
        if not 0 <= self.latency_s <= 3600:
            raise ValueError(f"latency needs to be 0 to 3600 seconds; it is {self.latency_s:g}")

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self:
        def number(name: str, default: float) -> float:
            try:
                return float(env.get(name, default))
            except ValueError:
                raise ValueError(f"{name} needs to be a number; it is {env[name]!r}") from None

        limit = env.get("API_LIMIT", str(cls.limit))
        if not limit.isdecimal():
            raise ValueError(f"API_LIMIT needs to be a whole number; it is {limit!r}")
        headers = env.get("API_HEADERS", "on")
        if headers not in ("on", "off"):
            raise ValueError(f"API_HEADERS needs to be on or off; it is {headers!r}")
        return cls(
            limit=int(limit),
            window_s=number("API_WINDOW_S", cls.window_s),
            strategy=env.get("API_STRATEGY", cls.strategy),
            latency_s=number("API_LATENCY_S", cls.latency_s),
            headers=headers == "on",
        )


class CallLog:
    """What the API has seen. A repeat creates its user again, so that it cannot go unnoticed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[dict[str, Any]] = []
        self._idempotency_keys: set[str] = set()
        self._rejected = 0
        self._repeats = 0
        self._first_call_at: float | None = None
        self._last_accepted_at: float | None = None

    def arrive(self) -> None:
        with self._lock:
            self._first_call_at = self._first_call_at or time.time()

    def accept(self, user: dict[str, Any], idempotency_key: str | None) -> int:
        """Record the user and return its id."""
        with self._lock:
            if idempotency_key:
                self._repeats += idempotency_key in self._idempotency_keys
                self._idempotency_keys.add(idempotency_key)
            self._users.append(user)
            self._last_accepted_at = time.time()
            return len(self._users)

    def reject(self) -> None:
        with self._lock:
            self._rejected += 1

    def report(self) -> dict[str, Any]:
        with self._lock:
            return {
                "users": list(self._users),
                "count": len(self._users),
                "rejected": self._rejected,
                "repeats": self._repeats,
                "first_call_at": self._first_call_at,
                "last_accepted_at": self._last_accepted_at,
            }


def identify_client() -> str:
    """Whose quota a call spends: its credential's (any will do), or else its address's.

    The credential comes first because the instances of a Cloud Function need not share an address.
    """
    if credential := request.headers.get("Authorization"):
        return f"credential {credential}"
    address = request.remote_addr
    if "GAE_ENV" in os.environ:
        # The peer is Google's proxy, which sets this header. Elsewhere anyone could forge it.
        address = request.headers.get("X-Appengine-User-IP", address)
    return f"address {address}"


def create_app(settings: ApiSettings) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    calls = CallLog()
    limiter = Limiter(
        identify_client,
        app=app,
        storage_uri="memory://",
        strategy=settings.strategy,
        headers_enabled=settings.headers,
    )

    @app.before_request
    def note_arrival() -> None:
        if request.endpoint == "create_user":
            calls.arrive()

    @app.post("/create-user")
    @limiter.limit(f"{settings.limit:.0f} per {settings.window_s:.0f} seconds")
    def create_user() -> ResponseReturnValue:
        user = request.get_json(force=True, silent=True)
        if not isinstance(user, dict):
            return {"error": "invalid_user", "message": "The body needs to be a JSON object."}, 400
        user_id = calls.accept(user, request.headers.get("Idempotency-Key"))
        time.sleep(settings.latency_s)
        return {"id": user_id, "user": user}, 201

    @app.get("/users")
    def list_users() -> ResponseReturnValue:
        return calls.report()

    @app.errorhandler(429)
    def refuse(_: Exception) -> ResponseReturnValue:
        calls.reject()
        return {"error": "rate_limited"}, 429

    return app


app = create_app(ApiSettings.from_env(os.environ))
