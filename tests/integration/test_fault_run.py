"""The short form of `python -m benchmarks.faults`."""

import pytest

from benchmarks.faults import sequels, serve
from benchmarks.faults.judge import most_in_any
from benchmarks.faults.run import Plan, run
from benchmarks.postgres import Postgres

SHORT = Plan(jobs=280, faults=6, seed=1, functions=1, dispatchers=1)
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def test_every_fault_once_on_sqlite_loses_nothing_and_repeats_only_lost_outcomes(tmp_path):
    assert run(SHORT, tmp_path).breaches == []


@pytest.mark.parametrize("pgbouncer", [False, True], ids=["direct", "pgbouncer"])
def test_the_same_with_several_instances_and_postgres_2_ms_away(tmp_path, pgbouncer):
    plan = SHORT._replace(functions=2, dispatchers=2, delay_ms=2, pgbouncer=pgbouncer)
    with Postgres() as postgres:
        assert run(plan, tmp_path, postgres).breaches == []


def test_every_fault_once_on_replicas_of_serve_behind_nginx(tmp_path):
    plan = SHORT._replace(jobs=200, faults=5, functions=2)
    with Postgres() as postgres:
        assert serve.run(plan, tmp_path, postgres).breaches == []


def test_every_fault_once_repeats_no_finished_step_poll_or_page(tmp_path):
    found = sequels.run(SHORT, tmp_path)
    assert found.breaches == []
    assert all(found.figures[name] for name in ("fetches", "polls", "polls of batches"))


def test_the_judge_counts_the_fullest_span():
    assert most_in_any([3.0, 0.0, 2.5, 1.0, 3.4], 1) == 3
