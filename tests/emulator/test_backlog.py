import math
import random

import pytest

from paceline.emulator.backlog import Dropped, LeasedMessage, MessageQueue, RedeliveryPolicy


def backlog_of(*bodies, **policy):
    backlog = MessageQueue(RedeliveryPolicy(**policy))
    for key, body in enumerate(bodies):
        backlog.add(key, body, due_at=0)
    return backlog


@pytest.mark.parametrize(
    ("shortest", "longest", "attempts", "expected"),
    [(0, 0, 1, 0), (10, 600, 1, 10), (10, 600, 3, 40), (10, 600, 7, 600), (0.1, 1, 10**6, 1)],
)
def test_backoff(shortest, longest, attempts, expected):
    assert RedeliveryPolicy(10, shortest, longest).backoff_s(attempts) == expected


def test_backoff_counts_from_the_end_of_the_lease():
    backlog = backlog_of(b"x", min_backoff_s=5, max_backoff_s=60)
    backlog.lease(0, 1)
    assert backlog.lease(14.9, 1) == []
    assert backlog.next_change_at() == 15
    assert backlog.lease(15, 1) == [LeasedMessage(0, 2, b"x")]


def test_an_earlier_delivery_cannot_nack_the_current_one():
    backlog = backlog_of(b"x")
    backlog.lease(0, 1)
    backlog.lease(10, 1)
    backlog.set_deadline(0, attempt=1, now=11, seconds=0)
    assert backlog.lease(11, 1) == []


def test_extending_is_free_but_a_lapse_costs_an_attempt():
    backlog = backlog_of(b"x", max_attempts=1)
    backlog.lease(0, 1)
    backlog.set_deadline(0, attempt=1, now=9, seconds=100)
    assert (backlog.lease(108, 1), backlog.take_dropped()) == ([], [])
    assert backlog.lease(109, 1) == []
    assert backlog.take_dropped() == [Dropped(0, 1, b"x", is_dead_letter=True)]


def test_message_past_retention_is_dropped():
    backlog = backlog_of()
    backlog.add(0, b"x", due_at=0, expires_at=600)
    assert backlog.lease(600, 1) == []
    assert backlog.take_dropped() == [Dropped(0, 0, b"x", is_dead_letter=False)]
    assert backlog.next_change_at() == math.inf


def test_byte_limit_shortens_a_lease_but_never_blocks_it():
    backlog = backlog_of(b"large", b"a", b"b", b"c")
    keys = [[each.key for each in backlog.lease(0, 10, max_bytes=2)] for _ in range(3)]
    assert keys == [[0], [1, 2], [3]]


def test_stale_timers_do_not_pile_up_behind_a_long_lease():
    backlog = backlog_of(b"held")
    backlog.lease(0, 1)
    for key in range(1, 10_000):
        backlog.add(key, b"x", due_at=1)
        backlog.lease(1, 1)
        backlog.ack(key)
    assert len(backlog._leases) < 100
    assert backlog.lease(10, 5) == [LeasedMessage(0, 2, b"held")]


@pytest.mark.parametrize("seed", range(30))
def test_every_message_ends_once_and_none_comes_early(seed):
    rng = random.Random(seed)
    policy = RedeliveryPolicy(10, rng.choice([0, 1]), 8, rng.choice([None, 5]))
    backlog, now = MessageQueue(policy), 0.0
    due_at, attempts, lease_ends, ended = {}, {}, {}, []

    def lease(limit):
        deliveries = backlog.lease(now, limit)
        for key, attempt, _ in deliveries:
            assert key not in ended
            assert due_at[key] <= now
            assert attempt == attempts[key] + 1 <= (policy.max_attempts or math.inf)
            attempts[key] = attempt
            end_lease(key, now + policy.ack_deadline_s)
        for dropped in backlog.take_dropped():
            assert dropped.attempts == policy.max_attempts
            assert lease_ends[dropped.key] <= now
            ended.append(dropped.key)
        if len(deliveries) < limit:
            assert all(due_at[key] > now for key in due_at.keys() - ended)
            assert backlog.next_change_at() > now
        return deliveries

    def end_lease(key, at):
        lease_ends[key], due_at[key] = at, at + policy.backoff_s(attempts[key])

    for new_key in range(600):
        now += rng.expovariate(1)
        held = [key for key, end in lease_ends.items() if end > now and key not in ended]
        action = rng.choice(["add", "lease", "lease", "ack", "deadline", "deadline"])
        if action == "add":
            due_at[new_key], attempts[new_key] = now + rng.uniform(0, 3), 0
            backlog.add(new_key, b"", due_at=due_at[new_key])
        elif action == "lease":
            lease(rng.randint(1, 6))
        elif action == "ack" and held:
            ended.append(rng.choice(held))
            assert backlog.ack(ended[-1])
        elif held:
            key, seconds = rng.choice(held), rng.choice([0, 0, 3, 30])
            backlog.set_deadline(key, attempts[key], now, seconds)
            end_lease(key, now + seconds)

    now += 1000
    last = lease(10**6)
    ended += [each.key for each in last if backlog.ack(each.key)]
    assert sorted(ended) == sorted(due_at)
    assert len(backlog) == 0
