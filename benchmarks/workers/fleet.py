"""The service and its workers, as processes that can be killed."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Final, TypeVar

from benchmarks.harness import PACELINE
from benchmarks.workers.judge import Line
from paceline.config.settings import Settings
from paceline.jobs.membership import WorkerState
from paceline.operations import lanes, running, workers
from paceline.operations.connect import connect

T = TypeVar("T")
_PATIENCE_S: Final = 180.0
_CONFIG: Final = """
alerts.target = "pager"
[targets.pager]
# Alerts run side by side and share the file, so a notice and its newline go in one write.
command = ["sh", "-c", 'printf "%s\\n" "$(cat)"']
payload_on_stdin = true
output = "alerts.jsonl"
"""
_TASKS: Final = """
import json, os, time
import paceline

LOG = os.open("tasks.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def note(event):
    job = paceline.current_job()
    due = job.due and job.due.timestamp()
    line = [event, job.target, job.id, due, os.getpid(), time.time()]
    os.write(LOG, json.dumps(line).encode() + b"\\n")

@paceline.task(group="app")
def work(payload):
    note("start")
    time.sleep(0.5)
    note("end")

@paceline.task(group="app", schedule={"cron": "* * * * * *", "overlap": "allow", "missed": "all"})
def tick():
    note("start")
    note("end")
"""


class Fleet:
    def __init__(self, folder: Path, database_url: str, slots: int, cleanup: ExitStack) -> None:
        self.folder = folder
        self._slots = slots
        self._cleanup = cleanup
        self._env = os.environ | {"PACELINE_DATABASE_URL": database_url}
        (folder / "paceline.toml").write_text(_CONFIG)
        (folder / "app.py").write_text(_TASKS)
        settings = Settings(folder=folder, database_url=database_url)
        self.backend = cleanup.enter_context(closing(connect(settings)))

    def up(self) -> subprocess.Popen[bytes]:
        process = self._cleanup.enter_context(self._spawn("up"))
        wait_for(lambda: running.find(self.folder), "paceline up")
        return process

    def workers(self, count: int) -> list[subprocess.Popen[bytes]]:
        command = "worker", "--group", "app", "--slots", str(self._slots), "app"
        started = [self._cleanup.enter_context(self._spawn(*command)) for _ in range(count)]
        wait_for(lambda: {one.pid for one in started} <= self.live(), "workers to register")
        return started

    def live(self) -> set[int]:
        members = (m for group in workers.list_groups(self.backend) for m in group.workers)
        return {int(m.name.split(":")[1]) for m in members if m.state is WorkerState.LIVE}

    def unfinished(self) -> int:
        return lanes.get_status(self.backend, lane="work").counts.unfinished

    def log(self) -> list[Line]:
        return [Line(*line) for line in self._read("tasks.jsonl")]

    def notices(self, pid: int) -> list[str]:
        about = (one for one in self._read("alerts.jsonl") if f":{pid}:" in one["subject"])
        return [notice["state"] for notice in about]

    def catch_at_work(self, worker: subprocess.Popen[bytes], number: signal.Signals) -> float:
        """Signals a worker just after it has started a job."""

        def has_just_started() -> bool:
            starts = (one for one in self.log() if one.pid == worker.pid and one.event == "start")
            return any(one.target == "work" and one.at > time.time() - 0.2 for one in starts)

        wait_for(has_just_started, "a worker to start a job")
        worker.send_signal(number)
        return time.time()

    def _read(self, name: str) -> list[Any]:
        path = self.folder / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines if line]

    @contextmanager
    def _spawn(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        with (self.folder / "output.log").open("a") as log:
            process = subprocess.Popen(
                [PACELINE, *arguments],
                cwd=self.folder,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            crash(process)


def crash(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_for(condition: Callable[[], T], what: str) -> T:
    deadline = time.monotonic() + _PATIENCE_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return value
