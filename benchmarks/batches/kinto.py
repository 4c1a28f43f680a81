"""Records a second into Kinto, behind an nginx limit that neither sender is told.

One row in a hundred breaks the collection's schema. Time runs from the first call to the last
reply, as nginx logged them.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import requests

from benchmarks.batches.senders import bullmq, send
from benchmarks.harness import folder_with_users, print_table, user
from benchmarks.peers import servers
from benchmarks.peers.environment import node_peers, redis

PER_S, SECONDS, SIZE = 4, 60, 25
"""SIZE is the most that Kinto takes by default."""
_COLLECTION: Final = "/buckets/crm/collections/users"
_SCHEMA: Final = {"type": "object", "properties": {"email": {"type": "string", "pattern": "@"}}}
_TARGET: Final = f"""
[targets.users]
url = "URL/v1/batch"
batch = {{ size = {SIZE}, items = "requests", results = "responses" }}

[targets.users.body]
method = "PUT"
path = "{_COLLECTION}/records/{{id}}"
body = {{ data = {{ name = "{{name}}", email = "{{email}}" }} }}
"""

Sender = Callable[[Path, str], set[int] | None]
"""Returns the rows that it reports as delivered, if it keeps track."""


def main() -> None:
    node_peers()
    peer = _run(_with_bullmq, PER_S * SECONDS)
    ours = _run(_with_paceline, PER_S * SECONDS * SIZE)
    header = ("records", "records/s", "429s", "rows whose state differs from Kinto's", "times")
    print_table(
        (f"{PER_S} calls a second", *header),
        (
            (name, f"{count:,}", f"{per_s:.1f}", refused, wrong, f"{per_s / peer[1]:.1f}")
            for name, (count, per_s, refused, wrong) in (
                ("BullMQ, one a call", peer),
                (f"`paceline send`, {SIZE} a call", ours),
            )
        ),
    )


def _with_paceline(folder: Path, url: str) -> set[int]:
    return send(folder, _TARGET.replace("URL", url))


def _with_bullmq(folder: Path, url: str) -> None:
    with redis() as redis_url:
        bullmq(folder, redis_url, f"{url}/v1{_COLLECTION}/records", WRAP="data", LIMITED="1")


def _run(sender: Sender, count: int) -> tuple[int, float, int, int | str]:
    bad = set(range(50, count, 100))
    rows = (
        user(n) | {"id": str(n)} | ({"email": "none"} if n in bad else {}) for n in range(count)
    )
    with (
        folder_with_users(0) as folder,
        _kinto() as direct,
        servers.limited(folder, direct, PER_S) as limited,
    ):
        (folder / "users.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        reported = sender(folder, limited)
        records = requests.get(f"{direct}/v1{_COLLECTION}/records", timeout=60).json()["data"]
        log = servers.logged_calls(folder)
    stored = {int(record["id"]) for record in records}
    if stored != set(range(count)) - bad:
        raise RuntimeError(f"Kinto has {len(stored)} records of {count - len(bad)}")
    took_s = log[-1].ended_at - min(call.began_at for call in log)
    refused = sum(call.status == 429 for call in log)
    return count, count / took_s, refused, "" if reported is None else len(reported ^ stored)


@contextmanager
def _kinto() -> Iterator[str]:
    with servers.kinto() as url:
        for path, data in (("/buckets/crm", {}), (_COLLECTION, {"schema": _SCHEMA})):
            requests.put(f"{url}/v1{path}", json={"data": data}, timeout=60).raise_for_status()
        yield url
