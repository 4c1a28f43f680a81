"""The APIs that are called, each with a log of what it saw."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import requests

from benchmarks.harness import demo_api, free_port, get_json, server
from benchmarks.peers.environment import HERE, node_peers, open_api, program, python_peers

LATENCY_S = 0.02
RIVAL_LEAD = 3
"""A rival may overdraw nginx's bucket by this many calls, so that it wins every race for one."""

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log /dev/null;
events {{}}
http {{
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  log_format calls '$msec $request_time $status'; access_log calls.log calls;
  {zone}
  server {{
    listen 127.0.0.1:{port};
    {rules}
    location / {{ proxy_pass {upstream}; }}
    location /rival {{ access_log off; {rival_rules} empty_gif; }}
  }}
}}
"""
_HAPROXY = """
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server 60s
backend rates
  stick-table type ip size 10 expire 1h store http_req_rate({window_s}s)
backend locked_out
  stick-table type ip size 10 expire {penalty_ms}ms
listen api
  bind 127.0.0.1:{port}
  http-request deny deny_status 429 if {{ src,in_table(locked_out) }}
  http-request track-sc0 src table rates
  acl too_many sc_http_req_rate(0) gt {limit}
  {lock_out}
  http-request deny deny_status 429 if too_many
  server upstream {upstream}
"""


class Seen(NamedTuple):
    """Times are seconds from the first call. An API that only counts gives each as its last."""

    accepted: Sequence[float] = ()
    rejected: Sequence[float] = ()
    began_at: float = 0.0
    answered_s: float = 0.0
    """When the last reply left, if the API logs that."""

    @classmethod
    def of(cls, calls: Sequence[tuple[float, bool]]) -> "Seen":
        began_at = min((at for at, _ in calls), default=0.0)
        return cls(
            sorted(at - began_at for at, accepted in calls if accepted),
            sorted(at - began_at for at, accepted in calls if not accepted),
            began_at,
        )


class Api(NamedTuple):
    url: str
    seen: Callable[[], Seen]


@contextmanager
def express(kind: str, **settings: object) -> Iterator[Api]:
    """The kinds and settings are those of limited_api.js."""
    port, text = free_port(), json.dumps({"kind": kind, "latency_s": LATENCY_S, **settings})
    with server([program("node"), HERE / "limited_api.js", port, text], port, env=node_peers()):
        url = f"http://127.0.0.1:{port}/"
        yield Api(url, lambda: Seen.of(get_json(f"{url}calls")))


@contextmanager
def flask_limiter(strategy: str, limit: int, window_s: int, *, headers: bool) -> Iterator[Api]:
    def seen() -> Seen:
        log = get_json(f"{url}/users")
        if not log["count"]:
            return Seen()
        took = [log["last_accepted_at"] - log["first_call_at"]]
        return Seen(took * log["count"], took * log["rejected"], log["first_call_at"])

    size = ("--limit", limit, "--window", window_s, "--latency", LATENCY_S)
    with demo_api(*size, "--strategy", strategy, "--headers" if headers else "--no-headers") as url:
        yield Api(f"{url}/create-user", seen)


@contextmanager
def nginx(per_minute: int, burst: int, status: int = 503) -> Iterator[Api]:
    zone = f"limit_req_zone $server_port zone=all:1m rate={per_minute}r/m;"
    option = f"burst={burst} nodelay" if burst else ""
    rules = f"limit_req zone=all {option}; limit_req_status {status};"
    rival_rules = f"limit_req zone=all burst={burst + RIVAL_LEAD} nodelay;"
    with open_api(LATENCY_S) as upstream, _gateway(upstream, rules, zone, rival_rules) as api:
        yield api


@contextmanager
def haproxy(limit: int, window_s: int, penalty_s: int = 0) -> Iterator[Api]:
    """A stick table, whose rate is a sliding-window counter that counts rejections."""
    port = free_port()
    with open_api(LATENCY_S) as upstream, tempfile.NamedTemporaryFile("w") as config:
        config.write(
            _HAPROXY.format(
                port=port,
                upstream=upstream.removeprefix("http://"),
                limit=limit,
                window_s=window_s,
                penalty_ms=1000 * penalty_s or 1,
                lock_out="http-request track-sc1 src table locked_out if too_many"
                * (penalty_s > 0),
            )
        )
        config.flush()
        with (
            server([program("haproxy"), "-db", "-f", config.name], port),
            _gateway(f"http://127.0.0.1:{port}") as api,
        ):
            yield api


@contextmanager
def django(rate: str = "", workers: int = 1, work_s: float = 0.0, rules: str = "") -> Iterator[Api]:
    """Django REST framework on gunicorn's sync workers. `rules` are for the nginx in front."""
    port, env = free_port(), os.environ | {"RATE": rate, "WORK_S": str(work_s)}
    options = ["--preload", "--workers", workers, "--bind", f"127.0.0.1:{port}"]
    with (
        server([python_peers() / "gunicorn", *options, "django_api"], port, HERE, env),
        _gateway(f"http://127.0.0.1:{port}", rules) as api,
    ):
        yield api


@contextmanager
def with_rival(limited: Callable[[], AbstractContextManager[Api]], stay_s: float) -> Iterator[Api]:
    """Another client takes all that nginx allows, until `stay_s` after the sender's first call."""

    def take_the_limit() -> None:
        with requests.Session() as session:
            began_at = 0.0
            while not (over.wait(0.005) or (began_at and time.time() > began_at + stay_s)):
                if not session.get(f"{api.url}rival", timeout=10).ok:
                    emptied.set()
                began_at = began_at or api.seen().began_at

    over, emptied = threading.Event(), threading.Event()
    with limited() as api, ThreadPoolExecutor(1) as threads:
        rival = threads.submit(take_the_limit)
        try:
            if not emptied.wait(30):
                raise TimeoutError("the rival is too slow to take the whole limit")
            yield api
        finally:
            over.set()
            rival.result()


@contextmanager
def _gateway(
    upstream: str, rules: str = "", zone: str = "", rival_rules: str = ""
) -> Iterator[Api]:
    """nginx, which logs the calls."""

    def seen() -> Seen:
        rows = [line.split() for line in Path(folder, "calls.log").read_text().splitlines()]
        log = Seen.of([(float(end) - float(took), status == "200") for end, took, status in rows])
        return log._replace(answered_s=float(rows[-1][0]) - log.began_at) if rows else log

    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = _NGINX.format(
            port=port, zone=zone, rules=rules, rival_rules=rival_rules, upstream=upstream
        )
        Path(folder, "nginx.conf").write_text(config)
        with server([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
            yield Api(f"http://127.0.0.1:{port}/", seen)
