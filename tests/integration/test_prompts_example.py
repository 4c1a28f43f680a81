"""examples/prompts: the totals are those of the API's own ledger, and the budget holds."""

import csv
import json
import re
import signal

import pytest

from benchmarks.harness import get_json
from tests.support.examples import example
from tests.support.waiting import wait_until


def spent(output):
    tokens, dollars = re.search(r"Spent ([\d,]+) tokens \(\$([\d.]+)\)", output).groups()
    return int(tokens.replace(",", "")), pytest.approx(float(dollars), abs=1e-6)


def test_prompts_with_an_interruption_and_a_budget(project):
    with example(project, "prompts", 0.1) as (url, (dry_run, one_cent, two_cents)):

        def billed():
            ledger = get_json(f"{url}/ledger")
            return ledger["tokens"], ledger["dollars"]

        estimate = project.run(*dry_run).stdout
        assert "write at most 60,000 tokens" in estimate
        assert billed() == (0, 0)

        process = project.start(*one_cent)
        wait_until(lambda: get_json(f"{url}/ledger")["calls"] >= 750, 90)
        process.send_signal(signal.SIGINT)
        # On a busy machine the signal may come after the budget has stopped the run.
        assert process.wait(90) in (130, 1, -signal.SIGINT)
        assert spent(project.run("status").stdout) == billed()

        stopped = project.run(*one_cent, expect=1).stdout
        assert "Stopped at the budget of $0.01" in stopped
        assert "--budget '$0.02'" in stopped
        assert spent(stopped) == billed()
        assert 0.0099 < billed()[1] <= 0.01

        assert spent(project.run(*two_cents).stdout) == billed()
        assert get_json(f"{url}/ledger")["calls"] > 1500
        status = json.loads(project.run("status", "--json").stdout)
        assert (status["spent"]["tokens"], status["counts"]["succeeded"]) == (billed()[0], 1500)
        assert billed()[1] < float(re.search(r"up to about .*\$([\d.]+)", estimate)[1])

    with (project.folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["number"] for row in rows] == [str(n) for n in range(1, 1501)]
    for row in rows:
        liked = re.search("love|great|perfect", row["review"])
        assert row["label"] == ("positive" if liked else "negative")
