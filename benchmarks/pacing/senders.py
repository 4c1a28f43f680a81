"""Each queue, set to deliver a folder's jobs to a URL for as long as a block lasts."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.cluster import Cluster
from benchmarks.harness import PACELINE
from benchmarks.pacing.apis import Api, Seen
from benchmarks.peers.environment import HERE, node_peers, program, python_peers, redis
from paceline.emulator.faults import ENV_NAME

FILE = "jobs.jsonl"
_START_WITHIN_S = 90
_WORKERS = {
    "celery": "celery -A throttled_jobs worker -P gevent -c 16 --without-gossip --without-mingle",
    "dramatiq": "dramatiq throttled_jobs --processes 1 --threads 16",
}

Sender = Callable[[Path, str], AbstractContextManager[object]]

_starting = threading.Lock()
"""Runs are mostly idle and can share the machine, but starting one takes all of it."""


class Run(NamedTuple):
    sender: Sender
    api: Callable[[], AbstractContextManager[Api]]
    jobs: Sequence[Any]
    most_s: float
    """Counted from the first call."""

    def play(self) -> Seen:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (folder / FILE).write_text("".join(json.dumps(job) + "\n" for job in self.jobs))
            with _starting:
                api = stack.enter_context(self.api())
                stack.enter_context(self.sender(folder, api.url))
                give_up_at = time.time() + _START_WITHIN_S
                while not (seen := api.seen()).began_at:
                    if time.time() > give_up_at:
                        raise TimeoutError(f"no call came: {(folder / 'log').read_text()}")
                    time.sleep(0.2)
                time.sleep(0.5)  # The first burst is busy too.
            while len(seen.accepted) < len(self.jobs) and time.time() < seen.began_at + self.most_s:
                time.sleep(2)
                seen = api.seen()
            return seen


def play_together(runs: Iterable[Run], at_once: int) -> list[Seen]:
    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(Run.play, runs))


def paceline_send(
    folder: Path, url: str, options: Sequence[str] = ()
) -> AbstractContextManager[None]:
    return _running([PACELINE, "send", FILE, "--to", url, *options], folder, folder)


@contextmanager
def paceline_fleet(folder: Path, url: str, settings: str = "") -> Iterator[None]:
    """Four function instances, and 100 ± 50 ms on every hop through the broker."""
    (folder / "paceline.toml").write_text(f'[targets.api]\nurl = "{url}"\n{settings}\n')
    (folder / "log").symlink_to("cluster.log")
    faults = {ENV_NAME: json.dumps({"delay_s": [0.05, 0.15]})}
    with Cluster(folder, functions=4, env=faults) as cluster, cluster.client() as client:
        client.submit_many("api", map(json.loads, (folder / FILE).read_text().splitlines()))
        yield


@contextmanager
def bullmq(folder: Path, url: str) -> Iterator[None]:
    with redis() as redis_url:
        env = node_peers() | {"API_URL": url, "REDIS_URL": redis_url}
        with _running([program("node"), "throttled_bullmq.js", folder / FILE], folder, HERE, env):
            yield


@contextmanager
def python_peer(peer: str, window_s: int, folder: Path, url: str) -> Iterator[None]:
    programs = python_peers()
    name, *options = _WORKERS[peer].split()
    with redis() as redis_url:
        names = {"PEER": peer, "API_URL": url, "REDIS_URL": redis_url, "WINDOW_S": str(window_s)}
        env = os.environ | names
        submit = [programs / "python", "throttled_jobs.py", folder / FILE]
        subprocess.run(list(map(str, submit)), cwd=HERE, env=env, check=True)
        with _running([programs / name, *options], folder, HERE, env):
            yield


@contextmanager
def _running(
    command: Sequence[object], folder: Path, cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Ends the command with all its children, since a worker would wait for its delayed jobs."""
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=env, stdout=log, stderr=log, process_group=0
        ) as child,
    ):
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
