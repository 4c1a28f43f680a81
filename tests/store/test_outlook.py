"""What `status` says of when a lane will call, and be done."""

import pytest

from paceline.operations import jobs, lanes
from paceline.operations.notices import verdict
from paceline.store.jobs import dispatch
from paceline.store.schema.jobs import queues


def only_lane(store):
    [lane] = lanes.get_status(store.backend).lanes
    return lane


def test_a_finish_is_forecast_only_where_it_can_be_known(store):
    store.configure('retry_gap = "30s"')
    store.submit("works")
    store.drain()
    store.submit("fails")
    store.answer(*store.claim(), 500)
    backing_off = only_lane(store)
    assert backing_off.summary.endswith("; next try in 30 s")
    assert backing_off.remaining_s is None

    store.drain()
    store.submit("soon", run_at=store.now + 60)
    store.submit("late", run_at=store.now + 3600)
    delayed = only_lane(store)
    assert (delayed.next_call_s, delayed.remaining_s) == pytest.approx((60, 3600))

    store.db.write(lambda tx: tx.execute(queues.update().values(private=True, run="gone")))
    interrupted = only_lane(store)
    assert (interrupted.next_call_s, interrupted.remaining_s) == (None, None)


def submit(store, count, key="", **fields):
    store.submit(*(f"{key}{number}" for number in range(count)), key=key, **fields)


@pytest.mark.parametrize("seconds", [1.5, 3.5, 12])
def test_the_pace_is_what_the_api_got_also_after_a_pause(store, seconds):
    store.configure('limits = ["10/second"]')
    submit(store, 400)
    for _ in range(2):
        store.drain(until_s=seconds)
        assert only_lane(store).pace_per_s == pytest.approx(10, rel=0.15)
        lanes.pause(store.backend, "api")
        assert only_lane(store).pace_per_s == 0
        store.now += 16
        lanes.resume(store.backend, "api")


@pytest.mark.parametrize("setting", ["limits", "overall_limits"])
@pytest.mark.parametrize("cost", [1, 5])
def test_the_time_left_is_what_the_rest_takes(store, setting, cost):
    store.configure(f'{setting} = ["10/second"]')
    submit(store, 200 // cost, cost=cost)
    store.drain(until_s=3)
    forecast_s, began = only_lane(store).remaining_s, store.now
    assert forecast_s == pytest.approx(store.drain()[-1][1] - began, rel=0.2)


def test_a_spent_overall_limit_is_named(store):
    store.configure('overall_limits = ["3/day"]')
    submit(store, 5, "a")
    store.drain("api/a", until_s=5)
    store.now -= 86000  # Draining has skipped to the next call.
    assert "3 per 1 d for all keys together, which is spent" in only_lane(store).summary


def test_a_lasting_throttle_is_told_in_the_apis_words(store):
    submit(store, 5)
    store.drain(respond=lambda claim: (429, {}, b'{"errors": "Too much today"}'), until_s=19)
    lane = only_lane(store)
    assert "Too much today" in lane.summary
    assert lane.remaining_s is None
    assert "Too much today" in jobs.show_job(store.backend, "4").waiting_for


def test_a_refusal_is_told_in_the_apis_words_though_its_job_is_dead(store):
    store.submit("bad")
    store.answer(*store.claim(), 422, {}, b'{"error": "Unknown plan"}')
    store.submit("next")
    assert only_lane(store).trouble == "its latest calls failed (HTTP 422: Unknown plan)"


def test_a_hold_keeps_its_start_until_a_call_succeeds(store):
    def try_now(status):
        store.now += 60
        lanes.resume(store.backend, "api")
        store.answer(*store.claim(), status)
        return only_lane(store).hold

    store.submit("a")
    began = try_now(401).since
    assert [try_now(401).since for _ in range(2)] == [began, began]
    assert try_now(200) is None
    store.submit("b")
    assert try_now(401).since >= began + 240


def test_one_failing_job_is_not_healthy(store):
    store.submit("a")
    store.answer(*store.claim(), 500)
    store.db.write(dispatch.beat)
    assert verdict(lanes.get_status(store.backend), 0).headline == "Calls are failing on api"
    assert "next try" in jobs.show_job(store.backend, "a").waiting_for
    lanes.pause(store.backend, "api")
    assert jobs.show_job(store.backend, "a").waiting_for == "its lane to be resumed"


def test_lanes_beyond_a_page_are_counted_and_can_be_reached(store):
    for key in "abc":
        submit(store, 1, key)
    lanes.pause(store.backend, "api")
    page = lanes.get_status(store.backend, limit=1, offset=2)
    assert ([lane.name for lane in page.lanes], page.lane_count, page.paused_lanes) == (
        ["api/c"],
        3,
        3,
    )


@pytest.mark.parametrize("more_calls", ['then = "other"', 'method = "GET"\npages = {}'])
def test_no_finish_is_forecast_for_jobs_that_lead_to_more_calls(store, more_calls):
    store.configure(
        f'limits = ["1/second"]\n{more_calls}', '[targets.other]\nurl = "http://127.0.0.1/"'
    )
    submit(store, 10)
    assert only_lane(store).remaining_s is None


def test_a_failing_tenant_is_listed_ahead_of_busier_ones(store):
    for key in "abc":
        submit(store, 5, key)
    submit(store, 1, "small")
    store.answer(*store.claim("api/small"), 500, lane="api/small")
    store.db.write(dispatch.beat)
    status = lanes.get_status(store.backend, limit=2)
    assert [lane.name for lane in status.lanes] == ["api/small", "api/a"]
    assert verdict(status, 0).headline == "Calls are failing on api/small"
    assert verdict(lanes.get_status(store.backend, limit=1), 0).headline.endswith(" or more")


def test_an_interrupted_run_is_not_said_to_be_delivering(store):
    store.configure('limits = ["10/second"]')
    submit(store, 100)
    store.drain(until_s=3)
    assert only_lane(store).pace_per_s
    store.db.write(lambda tx: tx.execute(queues.update().values(private=True, run="gone")))
    assert only_lane(store).pace_per_s == 0


def test_a_lane_that_was_throttled_does_not_claim_to_have_seen_no_limit(store):
    store.configure("")
    submit(store, 40)
    replies = iter([200] * 10 + [429])
    store.drain(respond=lambda claim: (next(replies, 200), {}))
    assert only_lane(store).belief == "throttled at times, with no steady limit found"
    store.now += 3600
    assert only_lane(store).belief == "no limit seen"
