"""Checks the deploy scripts' flags against a list of gcloud's, which is not ours to copy.

`make check-cases` loads this as a plugin, so it sees every script that the deploy tests run.
"""

import json
import os
from pathlib import Path

import pytest

from tests.deploy.cloud import Cloud
from tests.deploy.gcloud_stand_in import parse

KNOWN = json.loads((Path(os.environ["PACELINE_TEST_CASES"]) / "gcloud-flags.json").read_text())


def unknown_flags(calls):
    return {
        (command, flag)
        for command, _, flags in map(parse, calls)
        if not command.startswith("workload-identity")  # Not in the list; lint.sh checks it.
        for flag in flags
        if f"--{flag}" not in KNOWN[command] + KNOWN["_global"]
    }


@pytest.fixture(scope="session", autouse=True)
def every_script_uses_only_known_flags():
    assert unknown_flags([["app", "deploy", "--region=x"]]) == {("app deploy", "region")}
    run, calls = Cloud.run, []

    def recorded(cloud, *arguments, **options):
        output = run(cloud, *arguments, **options)
        calls.extend(cloud.calls)
        return output

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cloud, "run", recorded)
        yield
    assert calls and unknown_flags(calls) == set()
