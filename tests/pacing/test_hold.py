import pytest

from benchmarks.simulator.api import Response
from benchmarks.simulator.engine import START, Simulation, plain_jobs
from paceline.pacing import Cost

NO_CREDIT = b'{"error": {"code": "insufficient_quota", "type": "insufficient_quota"}}'


@pytest.mark.parametrize(
    ("reply", "kind"), [((401,), "credentials"), ((429, {}, NO_CREDIT), "credit")]
)
def test_a_blocked_account_holds_the_lane_until_a_probe_succeeds(lane, reply, kind):
    api, waits = lane().warm_up(), []
    for faults in range(8):
        assert api.call(*reply, job=1, faults=faults)
        waits.append(round(api.wait_s()))
    assert api.pace.hold.kind == kind
    assert waits == [0, 1, 2, 4, 8, 16, 30, 30]
    assert not api.call(200)
    assert api.pace.hold is None


def test_a_held_lane_sends_one_probe_at_a_time_even_if_none_comes_back(lane):
    api = lane().warm_up()
    api.call(401)
    for _ in range(3):
        api.now += 30
        assert len(api.start(*[Cost()] * 5)) == 1
        assert not api.start()
        api.in_flight = 0


def test_a_success_from_before_a_401_does_not_clear_the_hold(lane):
    api = lane().warm_up()
    early, late = api.start(Cost(), Cost())
    api.answer(late, 401)
    api.answer(early, 200)
    assert api.pace.hold


def test_an_operator_can_end_the_wait(lane):
    api = lane()
    api.call(401)
    api.pace.resume(api.now)
    assert api.pace.hold is None
    assert api.wait_s() == 0


def test_first_attempts_of_several_jobs_show_an_outage(lane):
    api = lane()
    assert [api.call(None) for _ in range(4)] == [False, False, True, True]
    assert api.pace.hold.reason == "its calls are failing (connection refused)"


@pytest.mark.parametrize("status", [500, 503, None])
def test_a_lone_job_that_always_fails_is_never_an_outage(lane, status):
    api = lane()
    assert not any(api.call(status, job=7, faults=faults) for faults in range(20))
    assert api.pace.hold is None


@pytest.mark.parametrize("status", [500, 503])
def test_jobs_that_always_fail_die_while_others_succeed(status):
    def server(request):
        return Response(status if request.job % 50 == 7 else 200, {})

    trace = Simulation(server, plain_jobs(500), give_up_s=150).run()
    assert sorted(trace.dead) == list(range(7, 500, 50))
    assert not trace.holds


@pytest.mark.parametrize("status", [401, 500, 503])
def test_an_outage_costs_no_job_and_few_calls(status):
    def server(request):
        return Response(status if 1 < request.now - START < 600 else 200, {})

    trace = Simulation(server, plain_jobs(5000)).run()
    assert len(trace.accepted) == 5000
    assert trace.attempts.total() <= 10
    assert sum(at > START + 5 for at in trace.rejected) <= 30
    assert trace.duration_s < 640
    assert trace.pace.learned.estimate is None


def poisoned(is_poison, jobs, status=500):
    def server(request):
        return Response(status if is_poison(request.job) else 200, {})

    return Simulation(server, plain_jobs(jobs), give_up_s=3600).run()


def test_bad_jobs_at_the_front_of_a_new_lane_hold_it_only_briefly():
    trace = poisoned(lambda job: job < 5, 200)
    assert sorted(trace.dead) == [0, 1, 2, 3, 4]
    assert trace.accepted[-1] < START + 5


@pytest.mark.parametrize(("jobs", "bad"), [(5, 5), (10, 10), (200, 5), (200, 12)])
def test_a_few_last_jobs_that_always_get_500_end_as_dead_letters(jobs, bad):
    trace = poisoned(lambda job: job >= jobs - bad, jobs)
    assert len(trace.dead) == bad
    assert trace.ended_at < START + 240


@pytest.mark.parametrize(("jobs", "status"), [(51, 500), (5, 502), (5, 503)])
def test_many_jobs_or_a_gateway_s_errors_are_still_an_outage(jobs, status):
    trace = poisoned(lambda _: True, jobs, status)
    assert trace.pace.hold
    assert not trace.dead


def test_quick_faults_among_slow_successes_are_no_outage():
    def server(request):
        return Response(500 if hash((request.job, request.now)) % 10 == 0 else 200, {})

    assert not Simulation(server, plain_jobs(2000), latency_s=1).run().holds
