import pytest

from paceline.jobs.records import JobFilter
from paceline.jobs.state import State
from paceline.operations import jobs
from paceline.store.alerts.checks import FAILING
from paceline.store.schedules import unit_of_work
from tests.support.clockwork import START


def job(keys, name="job"):
    return f"[schedules.{name}]\n{keys}\n"


def failing(clock):
    return clock.db.read(lambda tx: list(tx.execute(FAILING)))


def test_a_quick_job_runs_at_every_second_and_is_never_skipped(any_clock):
    any_clock.deploy(job('cron = "* * * * * *"\ntimezone = "Asia/Tokyo"\npayload = {n = 1}'))
    any_clock.run_for(5)
    assert [round(at, 2) for _, at in any_clock.started] == [1, 2, 3, 4, 5]
    claim = any_clock.started[0][0]
    assert (claim.id, claim.due) == ("job@2027-01-15T08:00:01Z", "2027-01-15T17:00:01+09:00")
    assert claim.payload == b'{"n":1}'


def test_a_job_that_ends_just_in_time_is_not_an_overlap(clock):
    clock.deploy(job('every = "second"'))
    clock.takes_s = 0.95
    clock.run_for(4)
    assert clock.dues == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("overlap", "starts", "skipped"),
    [
        ("skip", [10, 40, 70], [20, 30, 50, 60]),
        ("queue", [10, 35, 60], [30, 50, 70]),
        ("allow", [10, 20, 30, 40, 50, 60, 70], []),
    ],
)
def test_a_run_that_outlasts_its_interval(clock, overlap, starts, skipped):
    clock.deploy(job(f'every = "10 seconds"\noverlap = "{overlap}"'), "concurrency = 10")
    clock.submit(*map(str, range(30)))
    clock.drain()  # A new lane starts with one call at a time.
    clock.takes_s = 24.9
    clock.run_for(START + 71 - clock.now)
    assert [round(at) for _, at in clock.started] == starts
    assert [due for due, state in clock.story() if state == "skipped"] == skipped


@pytest.mark.parametrize("missed", ["once", "skip", "all"])
def test_runs_that_are_merely_late_all_happen(clock, missed):
    clock.deploy(job(f'every = "second"\nmissed = "{missed}"'))
    clock.now += 3.1
    clock.run_for(1)
    assert clock.dues == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("missed", "ran", "skipped"),
    [("once", [480], 3), ("skip", [], 4), ("all", [120, 240, 360, 480], 0)],
)
def test_an_outage_follows_the_policy_and_its_skips_are_recorded(clock, missed, ran, skipped):
    clock.deploy(job(f'every = "2 minutes"\nmissed = "{missed}"'))
    clock.now += 590
    clock.run_for(15)
    assert clock.dues == [*ran, 600]
    assert sum(run.instants for run in clock.history() if run.state == "skipped") == skipped


def test_a_daily_run_survives_a_short_restart_even_where_missed_runs_are_skipped(clock):
    clock.deploy(job('every = "day"\nat = "08:01"\nmissed = "skip"'))
    clock.now += 100
    clock.run_for(1)
    assert clock.dues == [60]


def test_a_long_outage_is_caught_up_only_so_far(clock):
    clock.deploy(job('cron = "@every 2s"\nmissed = "all"\noverlap = "allow"'))
    clock.now += (year := 365 * 86400)
    clock.tick()
    skip, *runs = clock.history()
    assert skip.cause.startswith("over 1,000 missed")
    assert [run.due - START for run in runs] == list(range(year - 198, year + 1, 2))


def test_history_is_bounded(any_clock, monkeypatch):
    monkeypatch.setattr(unit_of_work, "HISTORY", 10)
    any_clock.deploy(job('every = "second"'))
    for _ in range(55):
        any_clock.now += 1
        any_clock.tick()
    assert [run.number for run in any_clock.history()] == [1, *range(41, 56)]


def test_a_failure_is_retried_as_the_same_job_then_reported(any_clock):
    any_clock.deploy(job('every = "minute"\nretries = 2\nretry_gap = "10s"'))
    any_clock.respond = lambda claim: 400
    any_clock.run_for(100)
    assert [round(at) for _, at in any_clock.started] == [60, 70, 80]
    (run,) = any_clock.history()
    assert (run.state, run.retries, len(any_clock.calls(run.job_id))) == ("failed", 2, 3)
    assert failing(any_clock) == [("job", "api", run.cause)]

    any_clock.respond = lambda claim: 200
    jobs.replay(any_clock.backend, JobFilter(ids=(run.job_id,)))
    any_clock.run_for(1)
    assert any_clock.story() == [(60, "succeeded")]
    assert failing(any_clock) == []


def test_a_gap_after_success_skips_the_instants_within_it(clock):
    clock.deploy(job('every = "10 seconds"\ngap = "15s"'))
    clock.run_for(51)
    assert clock.dues == [10, 30, 50]
    assert clock.history()[1].cause == "it succeeded less than 15 s before"


def test_a_window_repeats_its_job_after_each_gap(clock):
    clock.deploy(job('year_first = "2027 1 15 8 1,3 *"\ngap = "20s"\nretry_gap = "5s"'))
    clock.respond = lambda claim: 400 if len(clock.started) == 1 else 200
    clock.run_for(400)
    assert clock.dues == [60, 66, 87, 108, 180, 201, 222]
    assert clock.schedules.get("job").next_at is None


def test_pausing_takes_back_a_job_that_was_recorded_early(any_clock):
    any_clock.deploy(job('every = "10 seconds"'))
    any_clock.run_for(9.5)
    (early,) = any_clock.history()
    any_clock.schedules.pause("job")
    any_clock.run_for(25)
    assert any_clock.job(early.job_id).state is State.CANCELLED
    any_clock.schedules.resume("job")
    any_clock.run_for(6)
    assert any_clock.dues == [40]


def test_a_schedule_waits_for_a_target_that_no_worker_has_registered(clock):
    clock.deploy(job('every = "second"\ntarget = "later"\ngroup = "billing"'))
    clock.run_for(3)
    assert clock.history() == []


PIPELINE = (
    job('every = "minute"\ndepends_on = ["extract", "load"]')
    + job("on_demand = true", "extract")
    + job('on_demand = true\ndepends_on = ["extract"]', "load")
)


def test_dependencies_run_first_in_order_and_once_each(any_clock):
    any_clock.deploy(PIPELINE)
    any_clock.run_for(125)
    assert any_clock.names == ["extract", "load", "job"] * 2


def test_a_dependency_due_at_the_same_instant_runs_once(clock):
    clock.deploy(job('every = "minute"\ndepends_on = ["z"]') + job('every = "minute"', "z"))
    clock.run_for(65)
    assert clock.names == ["z", "job"]


def test_a_disabled_or_recently_successful_dependency_passes(clock):
    clock.deploy(
        job('every = "minute"\ndepends_on = ["off", "fresh"]')
        + job("on_demand = true\nenabled = false", "off")
        + job('on_demand = true\ngap = "90s"', "fresh")
    )
    clock.run_for(185)
    assert clock.names == ["fresh", "job", "job", "fresh", "job"]


def test_pausing_a_failed_dependency_releases_only_later_runs(clock):
    clock.deploy(PIPELINE)
    clock.respond = lambda claim: 404
    clock.run_for(65)
    clock.respond = lambda claim: 200
    clock.schedules.pause("extract")
    clock.run_for(5)
    assert (clock.names, clock.story()) == (["extract"], [(60, "blocked")])
    clock.run_for(60)
    assert clock.story() == [(60, "failed"), (120, "succeeded")]


def test_a_failed_dependency_shows_on_the_waiting_run_until_it_is_mended(clock):
    clock.deploy(PIPELINE)
    clock.respond = lambda claim: 404
    clock.run_for(125)
    assert clock.story() == [(60, "failed"), (120, "blocked")]
    assert clock.history()[1].cause.startswith("its dependency extract failed: HTTP 404")
    clock.respond = lambda claim: 200
    clock.schedules.run("extract")
    clock.run_for(5)
    assert clock.names == ["extract"] * 3 + ["load", "job"]
    assert clock.story()[1] == (120, "succeeded")
