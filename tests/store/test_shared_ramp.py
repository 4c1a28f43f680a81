"""The keys that call one host share a bound on their calls in flight, whoever claims them."""

import psycopg
import pytest

from paceline.base.timings import LEASE_S, WAKE_UP_LEAD_S
from paceline.jobs.claims import ClaimRequest
from paceline.operations import lanes
from paceline.pacing.shared_ramp import FIRST_SIZE, SILENCE_S
from tests.support.store import Store


def ask(store, keys, target="api"):
    """Submits a job for each key, and claims from all of them."""
    for key in keys:
        store.submit(f"{target}{key}", target=target, key=str(key))
    return store.claim_lanes([ClaimRequest(f"{target}/{key}", (), 9) for key in keys], 999)


def claims_in(responses):
    return [claim for response in responses for claim in response.claims]


def test_separate_claims_share_the_room_and_the_rest_are_told_to_wait(store):
    assert len(claims_in(ask(store, range(5)))) == 5
    responses = ask(store, range(5, 40))
    assert len(claims_in(responses)) == FIRST_SIZE - 5
    for response in responses:
        assert (response.host.room, response.host.turned_away) == (0, not response.claims)
        assert response.claims or response.wait_s > 0


def test_a_lane_that_was_turned_away_is_woken_again_but_not_at_once(store):
    ask(store, range(FIRST_SIZE + 1))
    store.now += WAKE_UP_LEAD_S
    assert store.release() == []
    store.now += LEASE_S / 2
    assert store.release() == [f"api/{FIRST_SIZE}"]


def test_quick_replies_make_room_for_several_times_as_many_keys(store):
    for claim in claims_in(ask(store, range(FIRST_SIZE))):
        store.answer(claim, lane=f"api/{claim.key}")
    assert 3 * FIRST_SIZE < len(claims_in(ask(store, range(100, 140)))) <= 4 * FIRST_SIZE


def test_status_says_that_a_lane_waits_its_turn_and_gives_no_time_left(store):
    store.configure('limits = ["1/second"]')
    store.submit(*"abcdefgh", key="late")
    store.answer(*store.claim("api/late"), lane="api/late")
    store.now += 2

    def late():
        [lane] = lanes.get_status(store.backend, key="late").lanes
        return "taking turns" in lane.summary, lane.remaining_s is None

    assert late() == (False, False)
    ask(store, range(FIRST_SIZE))
    assert not store.claim("api/late")
    assert late() == (True, True)
    store.now += SILENCE_S
    assert store.claim("api/late")
    store.now += 31
    assert late() == (False, False)


def test_a_silent_host_is_given_twice_as_many_calls(store):
    ask(store, range(FIRST_SIZE))
    store.now += SILENCE_S
    assert len(claims_in(ask(store, range(100, 140)))) == FIRST_SIZE


def test_the_calls_of_a_dead_runner_give_their_room_back(store):
    ask(store, range(FIRST_SIZE))
    store.now += LEASE_S + 1
    store.lapse()
    [response] = ask(store, [100])
    assert (len(response.claims), response.host.room) == (1, FIRST_SIZE - 1)


@pytest.mark.parametrize(("url", "calls"), [("http://127.0.0.1/b", 0), ("http://127.0.0.2/", 3)])
def test_another_target_shares_it_only_on_the_same_host(store, url, calls):
    store.configure(more=f'[targets.other]\nurl = "{url}"')
    ask(store, range(FIRST_SIZE))
    assert len(claims_in(ask(store, range(3), "other"))) == calls


def test_keys_with_hosts_of_their_own_share_nothing(store):
    store.configure(url="https://{key}.example.com/")
    assert len(claims_in(ask(store, range(40)))) == 40


def test_a_claim_does_not_wait_for_another_that_is_saving_the_ramp(postgres):
    store = Store(url := postgres.new_database())
    ask(store, [0])
    with psycopg.connect(url) as other:
        other.execute("SELECT 1 FROM shared_holds FOR UPDATE")
        assert len(claims_in(ask(store, [1]))) == 1
    store.db.close()
