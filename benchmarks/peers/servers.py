"""Real servers that several benchmarks call: Kinto, and nginx as a limiter in front of any."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.harness import free_port, server
from benchmarks.peers.environment import BUILD, program

_KINTO: Final = BUILD.with_name("kinto") / "bin/kinto"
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
  log_format calls '$msec $request_time $status $request_uri'; access_log calls.log calls;
  limit_req_zone $server_port zone=all:1m rate={per_s}r/s;
  limit_req zone=all burst={per_s} nodelay; limit_req_status 429;
  proxy_set_header Host $http_host;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
}}
"""


class Logged(NamedTuple):
    began_at: float
    ended_at: float
    status: int
    path: str


@contextmanager
def kinto() -> Iterator[str]:
    if not _KINTO.exists():
        subprocess.run([sys.executable, "-m", "venv", _KINTO.parents[1]], check=True)
        subprocess.run([_KINTO.with_name("pip"), "install", "-q", "kinto"], check=True)
    port, memory = free_port(), ("--backend", "memory", "--cache-backend", "memory")
    with tempfile.TemporaryDirectory() as folder:
        init = [str(_KINTO), "init", "--ini", "kinto.ini", *memory, "--host", "127.0.0.1"]
        subprocess.run(init, cwd=folder, check=True, capture_output=True)
        start = [_KINTO, "start", "--ini", "kinto.ini", "--port", port]
        with server(start, port, Path(folder), os.environ | _SETTINGS):
            yield f"http://127.0.0.1:{port}"


@contextmanager
def limited(folder: Path, upstream: str, per_s: int) -> Iterator[str]:
    """nginx, with a burst of one second's calls. Its 429s say nothing of the limit."""
    port = free_port()
    (folder / "nginx.conf").write_text(_NGINX.format(per_s=per_s, port=port, upstream=upstream))
    with server([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield f"http://127.0.0.1:{port}"


def logged_calls(folder: Path) -> list[Logged]:
    lines = map(str.split, (folder / "calls.log").read_text().splitlines())
    return [
        Logged(float(end) - float(took), float(end), int(status), path)
        for end, took, status, path in lines
    ]
