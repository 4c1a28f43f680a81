"""How soon `paceline serve` starts a job on an idle lane: three replicas, behind nginx with TLS."""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from typing import Final

import psycopg

from benchmarks.api import Api
from benchmarks.harness import print_table
from benchmarks.postgres import Postgres
from benchmarks.replicas import Replicas
from benchmarks.workers.fleet import wait_for

_WARM_UP: Final = 12
"""Jobs that are not counted, so that each process has made its imports and connections."""
_GAP_S: Final = 0.05, 0.25
"""Random, so that jobs come at every phase of the replicas' looks at the store."""


def main(jobs: int = 200) -> None:
    with Postgres(durable=True) as postgres, Api() as api, tempfile.TemporaryDirectory() as scratch:
        folder, url = Path(scratch), postgres.new_database()
        remote = f'[targets.remote]\nurl = "{api.url}"\ngroup = "remote"\n'
        (folder / "paceline.toml").write_text(f'[targets.own]\nurl = "{api.url}"\n{remote}')
        (elsewhere := folder / "workers").mkdir()
        (elsewhere / "paceline.toml").write_text(remote)
        with (
            Replicas(folder, url) as service,
            service.client() as client,
            closing(psycopg.connect(url)) as connection,
        ):
            for _ in range(2):
                service.add_worker(elsewhere, "--group", "remote")

            def over_rest(target: str) -> float:
                started = time.time()
                client.submit(target, {})
                return started

            def in_a_transaction(target: str) -> float:
                client.submit(target, {}, connection=connection)
                started = time.time()
                connection.commit()
                return started

            ways = {
                "`submit` over REST, to a replica's call": partial(over_rest, "own"),
                "`submit` over REST, to a worker's call": partial(over_rest, "remote"),
                "A commit, to a replica's call": partial(in_a_transaction, "own"),
                "A commit, to a worker's call": partial(in_a_transaction, "remote"),
            }
            rows = [(name, *_summary(_delays_s(way, api, jobs))) for name, way in ways.items()]
    print_table((f"{jobs} jobs each, from the start of", "p50", "p99", "most", "in 100 ms"), rows)


def _delays_s(submit: Callable[[], float], api: Api, jobs: int) -> list[float]:
    """`submit` returns the time to count from."""
    rng, delays_s = Random(1), []
    for _ in range(_WARM_UP + jobs):
        time.sleep(rng.uniform(*_GAP_S))
        api.calls.clear()
        started = submit()
        delays_s.append(wait_for(lambda: api.calls, "the call")[0].at - started)
    return delays_s[_WARM_UP:]


def _summary(delays_s: list[float]) -> list[str]:
    percentiles = statistics.quantiles(delays_s, n=100, method="inclusive")
    times = (f"{1000 * each:.0f} ms" for each in (percentiles[49], percentiles[98], max(delays_s)))
    return [*times, f"{sum(each <= 0.1 for each in delays_s) / len(delays_s):.1%}"]
