"""Answers the scripts' questions as a cron service would. test_uploads.py asks a real one."""

import atexit
from contextlib import ExitStack
from functools import cache

from benchmarks.api import Api


def url(condition="healthy"):
    """The address of a service that is healthy, crashing, open, without-cron or never-woken."""
    return f"{_server().url}/{condition}"


@cache
def _server():
    stack = ExitStack()
    atexit.register(stack.close)
    server = stack.enter_context(Api())
    server.respond = _respond
    return server


def _respond(call):
    condition = call.path.split("/")[1]
    if condition == "crashing":
        return 503, {"error": "the instance did not start"}
    if "Authorization" not in call.headers and condition != "open":
        return 401, {}
    if "/cron/probe" in call.path:
        return 200, {"awaited_from": "paceline-wake-ups" if condition == "never-woken" else None}
    return 200, {"now": 1000, "dispatcher_seen_at": None if condition == "without-cron" else 999}
