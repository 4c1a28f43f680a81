"""The proxy that adds a delay, and the short form of `python -m benchmarks.distance`."""

import time

import pytest
import requests

from benchmarks.api import Api
from benchmarks.delay import delayed
from benchmarks.distance import Workload, measure
from benchmarks.harness import free_port
from benchmarks.postgres import Postgres


def test_the_proxy_adds_its_delay_and_keeps_the_bytes_in_order():
    body = b"".join(b"%d," % number for number in range(300_000))
    with Api() as api, delayed(api.url, 200) as url:
        api.respond = lambda call: (200, call.body)
        started = time.monotonic()
        assert requests.post(url, b"ping", timeout=30).content == b"ping"
        assert time.monotonic() - started >= 0.2
        assert requests.post(url, body, timeout=30).content == body


def test_the_proxy_hangs_up_while_its_server_is_down():
    with delayed(f"http://127.0.0.1:{free_port()}", 2) as url:
        for _ in range(2):
            with pytest.raises(requests.ConnectionError):
                requests.get(url, timeout=30)


@pytest.mark.slow
def test_each_of_many_lanes_is_called_once_with_postgres_far_away():
    with Postgres() as postgres:
        seen = measure(postgres, 2, Workload(jobs=20, lanes=20, call_s=0, seconds=40))
    assert sorted(call.json["n"] for call in seen.calls) == list(range(20))
    assert seen.expired_leases == 0
