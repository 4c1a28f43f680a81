"""Records a second into Kinto, behind an nginx limit that neither sender is told.

One row in a hundred breaks the collection's schema. Time runs from the first call to the last
reply, as nginx logged them.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import requests

from benchmarks.batches.senders import bullmq, send
from benchmarks.harness import folder_with_users, free_port, print_table, server, user
from benchmarks.peers.environment import BUILD, node_peers, program, redis

PER_S, SECONDS, SIZE = 4, 60, 25
"""SIZE is the most that Kinto takes by default."""
_KINTO: Final = BUILD.with_name("kinto") / "bin/kinto"
_COLLECTION: Final = "/buckets/crm/collections/users"
_SCHEMA: Final = {"type": "object", "properties": {"email": {"type": "string", "pattern": "@"}}}
_SETTINGS: Final = {
    "KINTO_BUCKET_CREATE_PRINCIPALS": "system.Everyone",
    "KINTO_BUCKET_WRITE_PRINCIPALS": "system.Everyone",
    "KINTO_EXPERIMENTAL_COLLECTION_SCHEMA_VALIDATION": "true",
}
_NGINX: Final = """
daemon off; master_process off; pid nginx.pid; error_log /dev/null;
events {{}}
http {{
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  log_format calls '$msec $request_time $status'; access_log calls.log calls;
  limit_req_zone $server_port zone=all:1m rate={per_s}r/s;
  limit_req zone=all burst={per_s} nodelay; limit_req_status 429;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
}}
"""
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
    with folder_with_users(0) as folder, _kinto() as direct, _nginx(folder, direct) as limited:
        (folder / "users.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        reported = sender(folder, limited)
        records = requests.get(f"{direct}/v1{_COLLECTION}/records", timeout=60).json()["data"]
        log = [line.split() for line in (folder / "calls.log").read_text().splitlines()]
    stored = {int(record["id"]) for record in records}
    if stored != set(range(count)) - bad:
        raise RuntimeError(f"Kinto has {len(stored)} records of {count - len(bad)}")
    took_s = float(log[-1][0]) - min(float(end) - float(took) for end, took, _ in log)
    refused = sum(status == "429" for _, _, status in log)
    return count, count / took_s, refused, "" if reported is None else len(reported ^ stored)


@contextmanager
def _kinto() -> Iterator[str]:
    if not _KINTO.exists():
        subprocess.run([sys.executable, "-m", "venv", _KINTO.parents[1]], check=True)
        subprocess.run([_KINTO.with_name("pip"), "install", "-q", "kinto"], check=True)
    port, memory = free_port(), ("--backend", "memory", "--cache-backend", "memory")
    with tempfile.TemporaryDirectory() as folder:
        init = [str(_KINTO), "init", "--ini", "kinto.ini", *memory, "--host", "127.0.0.1"]
        subprocess.run(init, cwd=folder, check=True, capture_output=True)
        start = [_KINTO, "start", "--ini", "kinto.ini", "--port", port]
        with server(start, port, Path(folder), os.environ | _SETTINGS):
            url = f"http://127.0.0.1:{port}"
            for path, data in (("/buckets/crm", {}), (_COLLECTION, {"schema": _SCHEMA})):
                requests.put(f"{url}/v1{path}", json={"data": data}, timeout=60).raise_for_status()
            yield url


@contextmanager
def _nginx(folder: Path, upstream: str) -> Iterator[str]:
    port = free_port()
    (folder / "nginx.conf").write_text(_NGINX.format(per_s=PER_S, port=port, upstream=upstream))
    with server([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield f"http://127.0.0.1:{port}"
