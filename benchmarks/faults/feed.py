"""Submits numbered jobs by every way in, and notes which were confirmed."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, cycle, islice
from random import Random
from typing import Final

import grpc
import psycopg
from google import pubsub_v1
from google.api_core.exceptions import GoogleAPIError
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from paceline import Client
from paceline.base.errors import Unavailable
from paceline.broker import topology
from paceline.config.settings import LOCAL_PROJECT

TARGETS: Final = ("limited", "batched", "metered", "limited", "throttled", "batched", "limited")
"""Their count is no multiple of three, so that each meets every way in."""
_MOST_AT_ONCE: Final = 20
_CHANNEL_OPTIONS: Final = (("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500))

Way = Callable[[str, list[int]], None]
"""Submits some numbers to a target. If it returns, they were all accepted."""


class Feed:
    """Nothing is submitted twice, so whatever the API sees twice is Paceline's doing."""

    def __init__(self, client: Client, way: Way, seed: int, targets: Sequence[str]) -> None:
        """`way` takes turns with the client's own two."""
        self.accepted: list[int] = []
        self.refused_at: list[float] = []
        self.stopped = False
        self._client = client
        self._way = way
        self._targets = targets
        self._rng = Random(seed)

    def run(self, wanted: Callable[[], int], total: int) -> None:
        """`wanted` says how many of the `total` should be in by now."""
        numbers, targets = count(), cycle(self._targets)
        ways = cycle((self._submit_its_way, self._submit_singly, self._submit_in_bulk))
        while (left := total - len(self.accepted)) and not self.stopped:
            time.sleep(0.02)
            if len(self.accepted) < wanted():
                some = islice(numbers, min(left, self._rng.randint(1, _MOST_AT_ONCE)))
                try:
                    next(ways)(next(targets), list(some))
                except (Unavailable, GoogleAPIError, psycopg.OperationalError):
                    self.refused_at.append(time.time())

    def _submit_its_way(self, target: str, numbers: list[int]) -> None:
        self._way(target, numbers)
        self.accepted += numbers

    def _submit_singly(self, target: str, numbers: list[int]) -> None:
        for number in numbers:
            self._client.submit(target, {"n": number})
            self.accepted.append(number)

    def _submit_in_bulk(self, target: str, numbers: list[int]) -> None:
        self._client.submit_many(target, [{"n": number} for number in numbers])
        self.accepted += numbers


@contextmanager
def as_bare_messages(emulator_host: str) -> Iterator[Way]:
    topic = f"projects/{LOCAL_PROJECT}/topics/{topology.JOBS}"
    with grpc.insecure_channel(emulator_host, _CHANNEL_OPTIONS) as channel:
        publisher = pubsub_v1.PublisherClient(transport=PublisherGrpcTransport(channel=channel))

        def publish(target: str, numbers: list[int]) -> None:
            messages = [
                pubsub_v1.PubsubMessage(
                    data=json.dumps({"n": n}).encode(), attributes={"target": target}
                )
                for n in numbers
            ]
            publisher.publish(topic=topic, messages=messages, retry=None, timeout=5)

        yield publish


def in_a_transaction(client: Client, database_url: str) -> Way:
    def commit(target: str, numbers: list[int]) -> None:
        with psycopg.connect(database_url) as connection:
            client.submit_many(target, [{"n": n} for n in numbers], connection=connection)

    return commit
