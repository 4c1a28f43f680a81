"""Submits jobs to a running `paceline up`: `python -m … WAY COUNT FOLDER`."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import paceline
from benchmarks.harness import user
from paceline.operations import running


def submit(count: int, folder: Path) -> None:
    client = paceline.Client(folder=folder)
    for number in reversed(range(count)):  # Job 0 comes last, and so marks the end.
        client.submit("users", user(number))


def submit_many(count: int, folder: Path) -> None:
    paceline.Client(folder=folder).submit_many("users", map(user, reversed(range(count))))


def trickle(count: int, folder: Path) -> None:
    """Each job finds its lane idle."""
    client = paceline.Client(folder=folder)
    client.submit("users", user(0)).result(30)
    for _ in range(count):
        time.sleep(0.1)
        client.submit("users", {"submitted_at": time.time()})


def publish(count: int, folder: Path) -> None:
    from google.cloud import pubsub_v1  # type: ignore[import-untyped]

    up = running.find(folder)
    assert up is not None
    os.environ["PUBSUB_EMULATOR_HOST"] = up.emulator_host
    publisher = pubsub_v1.PublisherClient()
    topic = publisher.topic_path(up.project, "paceline-jobs")
    for sent in [publisher.publish(topic, json.dumps(user(n)).encode()) for n in range(count)]:
        sent.result()


def rest(count: int, folder: Path) -> None:
    up = running.find(folder)
    assert up is not None
    connection = HTTPConnection(up.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {os.environ['PACELINE_TOKEN']}"}
    for number in range(count):
        body = json.dumps({"jobs": [{"target": "users", "payload": user(number)}]})
        connection.request("POST", "/api/jobs", body.encode(), headers)
        with connection.getresponse() as response:
            assert response.read() and response.status == 200


if __name__ == "__main__":
    ways = {way.__name__: way for way in (submit, submit_many, trickle, publish, rest)}
    ways[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
