import json
import tomllib

import pytest

from paceline.calls.action import Call
from paceline.calls.python.definition import find_tasks
from paceline.config.file import parse_config
from paceline.jobs.claims import Claim


@pytest.fixture
def new_call():
    def build(payload=None, due=None):
        return Call(Claim(1, "token", "job-1", "t", "", json.dumps(payload).encode(), "k", 2, due))

    return build


@pytest.fixture
def caller_of():
    def build(function):
        (target,) = parse_config({}, tasks=find_tasks([function])).targets.values()
        return target.action.caller()

    return build


@pytest.fixture
def command(tmp_path):
    def build(table, above=""):
        document = tomllib.loads(f"{above}\n[targets.t]\n{table}")
        return parse_config(document, tmp_path).targets["t"].action

    return build
