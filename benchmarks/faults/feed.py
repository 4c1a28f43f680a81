"""Submits numbered jobs by every way in, and notes which were confirmed."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, cycle, islice
from random import Random
from typing import Final

import grpc
from google import pubsub_v1
from google.api_core.exceptions import GoogleAPIError
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from benchmarks.cluster import Cluster
from paceline import Client
from paceline.base.errors import Unavailable
from paceline.broker import topology
from paceline.config.settings import LOCAL_PROJECT

_TARGETS: Final = ("limited", "metered", "limited", "throttled", "limited")
_MOST_AT_ONCE: Final = 20
_CHANNEL_OPTIONS: Final = (("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500))


class Feed:
    """Nothing is submitted twice, so whatever the API sees twice is Paceline's doing."""

    def __init__(self, cluster: Cluster, client: Client, seed: int) -> None:
        self.accepted: list[int] = []
        self.stopped = False
        self._client = client
        self._host = cluster.emulator_host
        self._rng = Random(seed)

    def run(self, wanted: Callable[[], int], total: int) -> None:
        """`wanted` says how many of the `total` should be in by now."""
        numbers, targets = count(), cycle(_TARGETS)
        ways = cycle((self._publish_bare, self._submit_singly, self._submit_in_bulk))
        with grpc.insecure_channel(self._host, _CHANNEL_OPTIONS) as channel:
            transport = PublisherGrpcTransport(channel=channel)
            self._publisher = pubsub_v1.PublisherClient(transport=transport)
            while (left := total - len(self.accepted)) and not self.stopped:
                time.sleep(0.02)
                if len(self.accepted) < wanted():
                    some = islice(numbers, min(left, self._rng.randint(1, _MOST_AT_ONCE)))
                    with suppress(Unavailable, GoogleAPIError):
                        next(ways)(next(targets), list(some))

    def _publish_bare(self, target: str, numbers: list[int]) -> None:
        messages = [
            pubsub_v1.PubsubMessage(
                data=json.dumps({"n": n}).encode(), attributes={"target": target}
            )
            for n in numbers
        ]
        topic = f"projects/{LOCAL_PROJECT}/topics/{topology.JOBS}"
        self._publisher.publish(topic=topic, messages=messages, retry=None, timeout=5)
        self.accepted += numbers

    def _submit_singly(self, target: str, numbers: list[int]) -> None:
        for number in numbers:
            self._client.submit(target, {"n": number})
            self.accepted.append(number)

    def _submit_in_bulk(self, target: str, numbers: list[int]) -> None:
        self._client.submit_many(target, [{"n": number} for number in numbers])
        self.accepted += numbers
