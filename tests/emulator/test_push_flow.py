"""Pub/Sub's push window and backoff, as its documentation describes them."""

import pytest

from paceline.emulator import Emulator, Faults
from paceline.emulator.push_flow import PUBSUB, PushFlow
from tests.emulator.support import PubSub


def test_the_window_starts_small_doubles_with_each_round_and_shrinks_on_a_refusal():
    flow, rounds = PushFlow(PUBSUB), []
    for _ in range(12):
        rounds.append(flow.window)
        for _ in range(flow.window):
            flow.accepted()
    assert (rounds[:3], rounds[-1]) == ([4, 8, 16], 3000)
    flow.refused(0)
    assert flow.window == 1500


@pytest.mark.parametrize(("per_second", "least_s", "most_s"), [(1, 0.3, 0.6), (5, 30, 60)])
def test_the_pause_grows_with_the_rate_of_refusals(per_second, least_s, most_s):
    flow = PushFlow(PUBSUB)
    for n in range(21):
        flow.refused(now := n / per_second)
    assert least_s <= flow.pause_left_s(now) <= most_s
    assert flow.pause_left_s(now + 60) == 0


def test_harsh_push_pauses_after_a_refusal_and_opens_its_window_slowly(endpoint):
    endpoint.statuses = [429]
    with Emulator(faults=Faults(harsh_push=True)) as emulator, PubSub(emulator.host) as pubsub:
        topic, _ = pubsub.push_pair(endpoint)
        pubsub.publish(topic, b"refused")
        refused, again = endpoint.next(), endpoint.next()
        assert again.at - refused.at >= 0.4

        topic, _ = pubsub.push_pair(endpoint)
        endpoint.gate.clear()
        pubsub.publish(topic, *[b"x"] * 20)
        for _ in range(PUBSUB.least):
            endpoint.next()
        assert endpoint.stays_quiet()
        endpoint.gate.set()
