from collections import Counter
from itertools import islice, pairwise

import pytest

from paceline import ConfigError
from paceline.schedules.config import read_schedule
from paceline.schedules.rules import instants
from tests.support.clockwork import START


def schedule(name="shop-1", **table):
    return read_schedule(name, {"target": "api", **table}, "Europe/Berlin")


def first(count, one):
    return list(islice(instants(one.rule, START - 1), count))


@pytest.mark.parametrize(
    "timing", [{"cron": "0 * * * *"}, {"every": "hour"}, {"cron": "@every 1h"}]
)
def test_200_schedules_cover_their_period_and_each_keeps_it(timing):
    runs = [first(5, schedule(f"shop-{n}", spread=True, **timing)) for n in range(200)]
    assert {b - a for its in runs for a, b in pairwise(its)} == {3600}
    by_ten_minutes = Counter((its[0] - START) // 600 for its in runs)
    assert sorted(by_ten_minutes) == list(range(6)) and max(by_ten_minutes.values()) < 50


def test_a_length_bounds_the_delay_and_no_instant_is_lost_at_a_clock_change():
    plain, spread = (first(400, schedule(cron="30 2 * * *", spread=s)) for s in (False, "10m"))
    (delay,) = {later - at for at, later in zip(plain, spread, strict=True)}
    assert 0 < delay < 600


def test_the_place_never_changes():
    assert schedule(every="hour", spread=True).explain().endswith("spread to 29 min 21 s later")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"cron": "0 9,10 * * *", "spread": "2h"}, "at most 1 h, its period"),
        ({"every": "hour", "spread": "0s"}, "at least 1 s"),
        ({"every": "hour", "spread": "soon"}, "expected a duration"),
        ({"every": "hour", "spread": 5}, "true, or a length"),
        ({"on_demand": True, "spread": True}, "it goes with"),
    ],
)
def test_a_wrong_spread_is_refused_by_name(table, words):
    with pytest.raises(ConfigError, match=f"schedules.shop-1.spread: .*{words}"):
        schedule(**table)


def test_spreading_a_running_schedule_moves_its_next_run(any_clock):
    any_clock.deploy("")
    any_clock.schedules.add("job", "hour", target="api")
    any_clock.schedules.change("job", spread=True)
    expected = first(2, schedule("job", every="hour", spread=True))
    any_clock.run_for(7200)
    assert any_clock.dues == [at - START for at in expected]
