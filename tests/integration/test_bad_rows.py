"""The short form of `python -m benchmarks.faults --part bad-rows`, and tests of its judge."""

import sys
from types import SimpleNamespace

import pytest

from benchmarks.faults.bad_rows import Scenario, UnreliableApi, judge, run

# The real command, but for the minute that it waits for rows that are always throttled.
IMPATIENT = (
    sys.executable,
    "-c",
    "from paceline import cli; from paceline.sending import delivery; "
    "delivery.THROTTLED_PATIENCE_S = 2; cli.main()",
)


@pytest.mark.slow
@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("seed", "through_up", "hold"),
    [(1, False, False), (2, False, True), (3, True, False), (4, True, True)],
    ids=["send", "send-hold", "up", "up-hold"],
)
def test_what_send_reports_is_what_the_api_saw(tmp_path, seed, through_up, hold):
    scenario = Scenario(
        seed, through_up, hold, rows=400, sign_in_s=1, settings="attempts = 3", give_up_s=200
    )
    found = run(scenario, tmp_path, IMPATIENT)
    assert found.breaches == []
    assert found.figures["sign-in pages"] > 0
    assert found.figures["rows stored"] == 400 - 10 - 3
    assert found.figures["rows stored twice"] == (0 if hold else 4)


@pytest.fixture
def truthful():
    """A run of 100 rows as it should be reported, with its row that was stored twice."""
    scenario = Scenario(1, through_up=False, hold=False, rows=100, sign_in_s=0)
    api, results = UnreliableApi(scenario), []
    (twice,) = api.timing_out
    for row in range(100):
        statuses, outcome = [201], {"state": "succeeded", "response": {"stored": row}}
        if row in api.throttled:
            statuses, outcome = [429], {"state": "waiting"}
        elif row in api.crashing:
            statuses, outcome = [500, 500], {"state": "dead", "uncertain": True}
        elif row == twice:
            statuses, outcome = [504, 201], outcome | {"uncertain": True}
        api.log[row] = [(status, f"key-{row}") for status in statuses]
        results.append({"id": f"j{row}", "input": {"id": row}, "status": statuses[-1], **outcome})

    def named(rows):
        return ", ".join(f"j{row}" for row in rows)

    printed = (
        "3 waiting, 87 succeeded, 10 dead; 3 calls throttled; took 1 s\n"
        f"1 job may have run twice: j{twice}\n"
        f"10 jobs may have run without success: {named(api.crashing[:5])}, and 5 more\n"
        f"3 jobs kept being throttled: {named(api.throttled)}\n"
    )
    told = SimpleNamespace(api=api, results=results, printed=printed, twice=twice)
    told.breaches = lambda: "\n".join(judge(scenario, api, results, told.printed))
    assert told.breaches() == ""
    return told


def test_the_judge_finds_a_repeat_without_its_mark(truthful):
    del truthful.results[truthful.twice]["uncertain"]
    assert f"row {truthful.twice} should be marked uncertain" in truthful.breaches()


def test_the_judge_finds_a_sign_in_page_that_was_taken_for_success(truthful):
    truthful.api.log[truthful.twice] = [(200, "key")]
    assert "is good, and was not stored" in truthful.breaches()


@pytest.mark.parametrize(
    ("true", "false"),
    [("87 succeeded", "88 succeeded"), ("3 calls", "2 calls"), ("twice: j", "twice: k")],
)
def test_the_judge_finds_a_false_summary(truthful, true, false):
    truthful.printed = truthful.printed.replace(true, false)
    assert "the summary should" in truthful.breaches()
