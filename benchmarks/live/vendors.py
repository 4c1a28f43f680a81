"""A fixed window that answers in the words of OpenAI, GitHub or any other API."""

import math
import threading
import time
from typing import Any

from benchmarks.api import Call

LIMIT, WINDOW_S = 50, 4
_LATENCY_S = 0.02
_DONE = {"id": 1, "object": "customer", "choices": [], "usage": {"total_tokens": 9}}


class FixedWindow:
    """A window begins with its first call. Without `headers`, a bare 429 is all that it says."""

    def __init__(self, vendor: str, headers: bool) -> None:
        self._vendor, self._headers = vendor if headers else "", headers
        self._lock = threading.Lock()
        self._ends_at, self._used = 0.0, 0

    def __call__(self, call: Call) -> tuple[int, object, dict[str, Any]]:
        with self._lock:
            if (now := time.time()) >= self._ends_at:
                self._ends_at, self._used = now + WINDOW_S, 0
            self._used += 1
            left, ends_at = LIMIT - self._used, self._ends_at
        if left >= 0:
            time.sleep(_LATENCY_S)
        headers = {"Content-Type": "application/json"}
        if self._headers:
            headers |= self._quota(left, ends_at)
        if left >= 0:
            return 200, _DONE, headers
        if self._vendor == "pygithub":
            return 403, {"message": "API rate limit exceeded for user ID 1."}, headers
        return 429, {"error": {"message": "Too many requests"}}, headers

    def _quota(self, left: int, ends_at: float) -> dict[str, Any]:
        wait_s = max(0.0, ends_at - time.time())
        figures: dict[str, object] = {"limit": LIMIT, "remaining": max(0, left)}
        if self._vendor == "openai":
            figures["reset"] = f"{wait_s:.3f}s"
            headers = {f"x-ratelimit-{name}-requests": n for name, n in figures.items()}
        else:
            figures["reset"] = math.ceil(ends_at)
            headers = {f"x-ratelimit-{name}": n for name, n in figures.items()}
        if left < 0 and self._vendor != "pygithub":
            headers["Retry-After"] = math.ceil(wait_s)
        return headers
