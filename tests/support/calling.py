"""One call to an HTTP target, with no pipeline around it."""

import math

from paceline.calls.action import Call
from paceline.config.targets import read_target
from paceline.jobs.claims import Claim


def call(url, key="", payload=b'{"a":1}', may_wait_s=math.inf, **settings):
    claim = Claim(1, "token", "id", "api", key, payload, "the-key", 1)
    return read_target("api", {"url": url, **settings}).action.caller()(Call(claim, may_wait_s))
